#include "core/stream/square_root.hpp"

#include "core/stream/shapes.hpp"

namespace bayeslin {

using namespace simd;

Step SquareRoot::forecast(double* x) const {
  return with_width(upper_, [&](auto shape) {
    using Shape = decltype(shape);
    constexpr int kWidth = Shape::kWidth;
    using Pack = PackOf<kWidth>;
    const Index panels = Shape::end(upper_.size()) / kWidth;
    Step step{0, 0};
    const double* u = upper_.data();
    for (Index b = 0; b < panels; ++b) {
      double* const corner_x = x + b * kWidth;
      Pack minus_pivots[kWidth];
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        step.leverage =
            scalar_fma(corner_x[i] * inverse_pivots_[b * kWidth + i], corner_x[i], step.leverage);
        step.fitted = scalar_fma(corner_x[i], rotated_[b * kWidth + i], step.fitted);
        BAYESLIN_UNROLLED_FOR (int k = i + 1; k < kWidth; ++k)
          corner_x[k] = scalar_fma(-corner_x[i], u[k], corner_x[k]);
        minus_pivots[i] = splat<kWidth>(-corner_x[i]);
      }
      for (Index c = b + 1; c < panels; ++c) {
        Pack rest = load<kWidth>(x + c * kWidth);
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth)
          rest = fma(minus_pivots[i], load<kWidth>(u), rest);
        store(x + c * kWidth, rest);
      }
    }
    return step;
  });
}

void SquareRoot::divide(double* v, double* out) const {
  forecast(v);  // which leaves U⁻ᵀv
  for (Index j = 0; j < upper_.size(); ++j) v[j] *= inverse_pivots_[j];
  substitute(v, v, out, v);
}

void SquareRoot::substitute(const double* right_a, const double* right_b, double* from_a,
                            double* from_b) const {
  with_width(upper_, [&](auto shape) {
    using Shape = decltype(shape);
    constexpr int kWidth = Shape::kWidth;
    using Pack = PackOf<kWidth>;
    const Index panels = Shape::end(upper_.size()) / kWidth;
    for (Index b = panels - 1; b >= 0; --b) {
      const double* const corner = upper_.panel(b);
      const double* u = corner + Shape::kSquare;
      Pack of_a[kWidth], of_b[kWidth];
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) of_a[i] = of_b[i] = zero<kWidth>();
      for (Index c = b + 1; c < panels; ++c) {
        const Pack known_a = load<kWidth>(from_a + c * kWidth),
                   known_b = load<kWidth>(from_b + c * kWidth);
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
          of_a[i] = fma(load<kWidth>(u), known_a, of_a[i]);
          of_b[i] = fma(load<kWidth>(u), known_b, of_b[i]);
        }
      }
      double* const w = from_a + b * kWidth;
      double* const g = from_b + b * kWidth;
      store(w, subtract(load<kWidth>(right_a + b * kWidth), sums(of_a)));
      store(g, subtract(load<kWidth>(right_b + b * kWidth), sums(of_b)));
      BAYESLIN_UNROLLED_FOR (int k = kWidth - 1; k > 0; --k) {
        BAYESLIN_UNROLLED_FOR (int i = 0; i < k; ++i) {
          w[i] = scalar_fma(-corner[i * kWidth + k], w[k], w[i]);
          g[i] = scalar_fma(-corner[i * kWidth + k], g[k], g[i]);
        }
      }
    }
  });
}

}  // namespace bayeslin
