#include "core/stream/sherman_morrison.hpp"

#include "core/kernels/vectors.hpp"
#include "core/stream/shapes.hpp"

namespace bayeslin {

using namespace simd;

Step ShermanMorrison::forecast(const double* x) const {
  return with_width(upper_, [&](auto shape) {
    using Shape = decltype(shape);
    constexpr int kWidth = Shape::kWidth;
    using Pack = PackOf<kWidth>;
    const Index end = Shape::end(upper_.size());
    const double* u = upper_.data();
    Pack above = zero<kWidth>(), on = zero<kWidth>();
    for (Index b = 0; b < end; b += kWidth) {
      on = fma(multiply(load<kWidth>(x + b), load<kWidth>(diagonal_.data() + b)),
               load<kWidth>(x + b), on);
      for (Index c = b; c < end; c += kWidth) {
        Pack down_columns = zero<kWidth>();
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth)
          down_columns = fma(load<kWidth>(u), splat<kWidth>(x[b + i]), down_columns);
        above = fma(down_columns, load<kWidth>(x + c), above);
      }
    }
    const Index size = upper_.size();
    double leverage = sum(on) + 2 * sum(above);
    for (Index i = 0; i < waiting_; ++i) {
      const double overlap = dot(x, one_of(ks_, i).data(), size);
      leverage -= scales_[i] * overlap * overlap;
    }
    return Step{dot(x, coef_.data(), size), std::max(0.0, inflation_ * leverage)};
  });
}

void ShermanMorrison::divide(double* v, double* out) const {
  const Index size = upper_.size();
  with_width(upper_, [&](auto shape) { times<decltype(shape)>(v, out); });
  for (Index i = 0; i < waiting_; ++i)
    add_multiple(-dot(v, one_of(ks_, i).data(), size), one_of(gains_, i).data(), size, out);
  for (Index j = 0; j < size; ++j) out[j] *= inflation_;
}

void ShermanMorrison::write_covariance(double* rows, Index apart) const {
  const Index size = upper_.size(), width = upper_.width();
  const double* u = upper_.data();
  for (Index b = 0; b < size; b += width) {
    for (Index c = b; c < size; c += width, u += width * width) {
      for (Index i = b; i < std::min(b + width, size); ++i) {
        for (Index j = std::max(c, i + 1); j < std::min(c + width, size); ++j)
          rows[i * apart + j] = rows[j * apart + i] = u[(i - b) * width + j - c];
      }
    }
  }
  for (Index i = 0; i < size; ++i) rows[i * apart + i] = diagonal_[i];
  for (Index w = 0; w < waiting_; ++w) {
    const double *const k = one_of(ks_, w).data(), *const gain = one_of(gains_, w).data();
    for (Index i = 0; i < size; ++i) {
      double* const row = rows + i * apart;
      const simd::Pack own = simd::splat(gain[i]);
      simd::for_packs(0, size,
                      [&](auto get, auto put) { put(row, simd::fms(own, get(k), get(row))); });
    }
  }
}

}  // namespace bayeslin
