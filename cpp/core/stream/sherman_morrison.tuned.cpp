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

void ShermanMorrison::write_packed(double* out, Index apart) const {
  const Index size = upper_.size(), between = stride(), waiting = waiting_;
  const double *const ks = ks_.data(), *const gains = gains_.data(), *u = upper_.data();
  with_width(size, [&](auto shape) {
    constexpr int kWidth = decltype(shape)::kWidth;
    for (Index b = 0; b < size; b += kWidth) {
      for (Index c = b; c < size; c += kWidth) {
        PackOf<kWidth> rows[kWidth];
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) rows[i] = load<kWidth>(u);
        for (Index w = 0; w < waiting * between; w += between) {
          BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i)
            rows[i] = fms(splat<kWidth>(gains[w + b + i]), load<kWidth>(ks + w + c), rows[i]);
        }
        double square[kWidth][kWidth];
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) store(square[i], rows[i]);
        for (Index j = 0; j < std::min<Index>(kWidth, size - c); ++j) {
          double* const to = out + packed_at(b, c + j) * apart;
          BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) {
            if (c > b || i < j) to[i * apart] = square[i][j];
          }
          if (c == b) to[j * apart] = square[j][j] + diagonal_[c + j];
        }
      }
    }
  });
  for (Index j = 0; j < size; ++j) out[packed_at(j, size) * apart] = coef_[j];
}

}  // namespace bayeslin
