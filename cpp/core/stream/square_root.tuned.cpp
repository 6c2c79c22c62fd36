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
      double* const own = x + b * kWidth;
      Pack minus_pivots[kWidth];
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        step.leverage = scalar_fma(own[i] * inverse_pivots_[b * kWidth + i], own[i], step.leverage);
        step.fitted = scalar_fma(own[i], rotated_[b * kWidth + i], step.fitted);
        BAYESLIN_UNROLLED_FOR (int k = i + 1; k < kWidth; ++k)
          own[k] = scalar_fma(-own[i], u[k], own[k]);
        minus_pivots[i] = splat<kWidth>(-own[i]);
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

void SquareRoot::solve(double* coef, double* gain) const {
  with_width(upper_, [&](auto shape) {
    using Shape = decltype(shape);
    constexpr int kWidth = Shape::kWidth;
    using Pack = PackOf<kWidth>;
    const Index panels = Shape::end(upper_.size()) / kWidth;
    for (Index b = panels - 1; b >= 0; --b) {
      const double* const corner = upper_.panel(b);
      const double* u = corner + Shape::kSquare;
      Pack of_coef[kWidth], of_gain[kWidth];
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) of_coef[i] = of_gain[i] = zero<kWidth>();
      for (Index c = b + 1; c < panels; ++c) {
        const Pack known_coef = load<kWidth>(coef + c * kWidth),
                   known_gain = load<kWidth>(gain + c * kWidth);
        BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
          of_coef[i] = fma(load<kWidth>(u), known_coef, of_coef[i]);
          of_gain[i] = fma(load<kWidth>(u), known_gain, of_gain[i]);
        }
      }
      double* const w = coef + b * kWidth;
      double* const g = gain + b * kWidth;
      store(w, subtract(load<kWidth>(rotated_.data() + b * kWidth), sums(of_coef)));
      store(g, subtract(load<kWidth>(sines_.data() + b * kWidth), sums(of_gain)));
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
