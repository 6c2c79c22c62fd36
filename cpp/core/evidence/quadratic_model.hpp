// The step of a trust region: the least value of gᵀs + sᵀHs/2 within a radius.
#pragma once

#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin::evidence {

class QuadraticModel {
 public:
  QuadraticModel(const Vector& gradient, const Matrix& hessian)
      : spectrum_(symmetric_spectrum(hessian)),
        gradient_(transposed_product(spectrum_.vectors, gradient)) {}

  // How much the model falls along a step.
  double gain(const Vector& step) const {
    const Vector turned = transposed_product(spectrum_.vectors, step);
    return -gradient_.dot(turned) - 0.5 * turned.cwiseAbs2().dot(spectrum_.values);
  }

  // The step is -(H + μI)⁻¹g, for the least μ ≥ 0 that makes that definite and short enough.
  Vector step_within(double radius) const {
    constexpr double kFlat = 1e-9;  // a curvature that is as good as none
    constexpr int kHalvings = 60;
    const Vector& values = spectrum_.values;
    const Vector lifted = values.array() + std::max(0.0, -values[0]);
    const auto step_at = [&](double shift) {
      return -gradient_.array() / (lifted.array() + shift);
    };
    double low = kFlat, high = std::max(kFlat, gradient_.norm() / radius);
    if (step_at(low).matrix().norm() <= radius) high = low;
    for (int i = 0; i < kHalvings && high > low; ++i) {
      const double middle = std::sqrt(low * high);
      (step_at(middle).matrix().norm() > radius ? low : high) = middle;
    }
    Vector step = step_at(high);
    if (values[0] < -kFlat) {  // at a saddle there may be no gradient to follow
      const double others = step.tail(step.size() - 1).squaredNorm();
      step[0] = std::copysign(std::sqrt(std::max(square(radius) - others, 0.0)), -gradient_[0]);
    }
    return product(spectrum_.vectors, step);
  }

 private:
  Spectrum spectrum_;
  Vector gradient_;
};

}  // namespace bayeslin::evidence
