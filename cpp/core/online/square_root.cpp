#include "square_root.hpp"

#include "../errors.hpp"

namespace bayeslin {

using namespace simd;

SquareRoot::SquareRoot(const Matrix& root, const Vector& coef)
    : inverse_pivots_(coef.size()), rotated_(coef.size()), sines_(coef.size()) {
  const Index size = coef.size();
  const Vector inverse = (root.diagonal().array() > 0).select(root.diagonal().cwiseInverse(), 0);
  Matrix upper = inverse.asDiagonal() * root;
  upper.diagonal().setOnes();
  upper_ = Triangle(upper);
  inverse_pivots_.head(size) = inverse.cwiseAbs2();
  rotated_.head(size) = upper * coef;
}

Matrix SquareRoot::root() const {
  Matrix upper = upper_.matrix();
  upper.diagonal().setOnes();
  const auto inverse = inverse_pivots_.head(upper_.size()).array();
  const Vector pivots = (inverse > 0).select(inverse.sqrt().inverse(), 0);
  return pivots.asDiagonal() * upper;
}

Step SquareRoot::forecast(double* x) const {
  Step step{0, 0};
  const double* u = upper_.panel(0);
  for (Index b = 0; b < upper_.panels(); ++b) {
    double* const own = x + b * kWidth;
    Pack minus_pivots[kWidth];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
      step.leverage = scalar_fma(own[i] * inverse_pivots_[b * kWidth + i], own[i], step.leverage);
      step.fitted = scalar_fma(own[i], rotated_[b * kWidth + i], step.fitted);
      BAYESLIN_UNROLLED_FOR (int k = i + 1; k < kWidth; ++k)
        own[k] = scalar_fma(-own[i], u[k], own[k]);
      minus_pivots[i] = splat(-own[i]);
    }
    for (Index c = b + 1; c < upper_.panels(); ++c) {
      Pack rest = load(x + c * kWidth);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth)
        rest = fma(minus_pivots[i], load(u), rest);
      store(x + c * kWidth, rest);
    }
  }
  return step;
}

void SquareRoot::solve(double* coef, double* gain) const {
  for (Index b = upper_.panels() - 1; b >= 0; --b) {
    const double* const corner = upper_.panel(b);
    const double* u = corner + Triangle::kSquare;
    Square of_coef, of_gain;
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) of_coef[i] = of_gain[i] = zero();
    for (Index c = b + 1; c < upper_.panels(); ++c) {
      const Pack known_coef = load(coef + c * kWidth), known_gain = load(gain + c * kWidth);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        of_coef[i] = fma(load(u), known_coef, of_coef[i]);
        of_gain[i] = fma(load(u), known_gain, of_gain[i]);
      }
    }
    double* const w = coef + b * kWidth;
    double* const g = gain + b * kWidth;
    store(w, subtract(load(rotated_.data() + b * kWidth), of_coef.sums()));
    store(g, subtract(load(sines_.data() + b * kWidth), of_gain.sums()));
    BAYESLIN_UNROLLED_FOR (int k = kWidth - 1; k > 0; --k) {
      BAYESLIN_UNROLLED_FOR (int i = 0; i < k; ++i) {
        w[i] = scalar_fma(-corner[i * kWidth + k], w[k], w[i]);
        g[i] = scalar_fma(-corner[i * kWidth + k], g[k], g[i]);
      }
    }
  }
}

bool SquareRoot::is_intact(Index size) const {
  return upper_.size() == size && inverse_pivots_.holds(size) && rotated_.holds(size) &&
         sines_.holds(size) && inverse_pivots_.head(size).minCoeff() >= 0 && upper_.is_finite();
}

}  // namespace bayeslin
