#include "core/questions/hypotheses.hpp"

#include "core/base/errors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

double inverse_form(const Vector& values, Matrix covariance) {
  constexpr double kSingularPivot = 1e-7;
  if (covariance.rows() != values.size() || covariance.cols() != values.size())
    refuse("the covariance does not match the estimates");
  const Vector deviations = covariance.diagonal().cwiseSqrt();
  if (!cholesky(covariance) ||
      !(covariance.diagonal().array() > kSingularPivot * deviations.array()).all())
    return std::numeric_limits<double>::quiet_NaN();
  return solve_upper_transposed(covariance, values).squaredNorm();
}

}  // namespace

double wald_chi_square(const Vector& estimates, const Matrix& root) {
  return inverse_form(estimates, row_gram(root));
}

Matrix principal_directions(const Matrix& root, Index count) {
  if (count < 1 || count > root.rows()) refuse("there are not so many directions");
  const Matrix scaled = root / std::max(root.cwiseAbs().maxCoeff(), kEpsilon * kEpsilon);
  return symmetric_spectrum(row_gram(scaled))
      .vectors.rightCols(count)
      .rowwise()
      .reverse()
      .transpose();
}

double Ratio::chi_square(double b) const {
  const Index size = numerator.size();
  for (const Matrix* each : {&of_numerator, &of_sum, &of_denominator}) {
    if (denominator.size() != size || each->rows() != size || each->cols() != size)
      refuse("the covariance does not match the estimates");
  }
  const Matrix cross = of_sum - of_numerator - of_denominator;
  return inverse_form(numerator - b * denominator,
                      of_numerator - b * cross + b * b * of_denominator);
}

std::pair<double, double> Ratio::bounds(double critical) const {
  if (inverse_form(denominator, of_denominator) <= critical) return {-kInfinity, kInfinity};
  // b is taken as the tangent of an angle, so that a grid reaches to infinity.
  constexpr double kRightAngle = 1.5707963267948966;
  constexpr int kHalvings = 52;
  const int steps = numerator.size() > 1 ? 256 : 1;  // one entry gives a set that has no gaps
  const double unit = std::sqrt(of_numerator.trace()) / denominator.norm();
  const auto end = [&](double sign) {
    const auto at = [&](double step) { return sign * unit * std::tan(kRightAngle * step / steps); };
    double inside = steps - 1;
    while (inside > 0 && !(chi_square(at(inside)) <= critical)) --inside;
    for (int k = 1; k <= kHalvings; ++k)
      if (chi_square(at(inside + std::ldexp(1.0, -k))) <= critical) inside += std::ldexp(1.0, -k);
    return at(inside);
  };
  return {end(-1), end(1)};
}

}  // namespace bayeslin
