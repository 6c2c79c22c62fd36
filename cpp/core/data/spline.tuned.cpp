#include "core/data/spline.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

void Spline::evaluate(double x, double* out) const {
  if (period_ > 0) x -= period_ * std::floor((x - ends_[0]) / period_);
  // This bisection has no branch to mispredict. A NaN lands in the first piece, and makes the
  // results NaN.
  const double* const ends = ends_.data();
  Index i = 0;
  for (Index left = ends_.size(); left > 1; left -= left / 2)
    i += left / 2 * Index(ends[i + left / 2] <= x);
  i += ends[i] <= x;
  const Index padded = padded_width();
  const double* const piece = &pieces_(0, i);
  const auto t = simd::splat((x - origins_[i]) * scales_[i]);
  for (Index j = 0; j < padded; j += simd::kWidth) {
    auto sum = simd::load(piece + 3 * padded + j);
    BAYESLIN_UNROLLED_FOR (int p = 2; p >= 0; --p)
      sum = simd::fma(sum, t, simd::load(piece + p * padded + j));
    simd::store(out + j, sum);
  }
}

}  // namespace bayeslin
