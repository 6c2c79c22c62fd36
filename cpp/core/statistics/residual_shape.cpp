#include "core/statistics/residual_shape.hpp"

namespace bayeslin {
namespace {

// Returns √(a² - b²), or zero if b is the larger, with no overflow.
Vector other_side(const Vector& a, const Vector& b) {
  const Eigen::ArrayXd ratios = b.array() / a.array();
  return (ratios < 1).select(a.array() * (1 - ratios.square()).sqrt(), a.array() - a.array());
}

}  // namespace

ResidualShape ResidualShape::of(const Rows& rows, const Residuals& residuals) {
  const Rows means = Rows::of(residuals.means);
  const Data sample{rows.beside(means), means, Rows::of(residuals.counts)};
  const Index d = rows.columns();
  ResidualShape made;
  made.calibration = Calibrator(sample, residuals.scores, Vector::Unit(d + 1, d), true).result();

  const Matrix& cells = made.calibration.cells;
  const Vector middles = (cells.col(0) + cells.col(1)) / 2;
  made.of_location = 1;
  made.of_scale = middles.cwiseAbs2().dot(cells.col(2)) / cells.col(2).sum();
  const double mean =
      made.variances(rows, residuals.means).dot(residuals.counts) / residuals.counts.sum();
  made.of_location /= mean;
  made.of_scale /= mean;
  return made;
}

Matrix ResidualShape::shapes_at(const Rows& rows, const Vector& means) const {
  if (means.size() != rows.rows()) refuse("each row needs a forecast");
  return calibration.shape.at(rows.beside(Rows::of(means)));
}

Vector ResidualShape::variances_of(const Matrix& shapes) const {
  return of_location * shapes.col(1).array().square() +
         of_scale * (2 * shapes.col(2)).array().exp();
}

Vector ResidualShape::variances(const Rows& rows, const Vector& means) const {
  return variances_of(shapes_at(rows, means));
}

Vector ResidualShape::stds_of(const Matrix& shapes, const GaussianForecasts& gaussian) const {
  const auto& [means, noise, stds] = gaussian;
  if (noise.size() != means.size() || stds.size() != means.size())
    refuse("each row needs a forecast");
  const Eigen::ArrayXd shares = (noise.array() / stds.array()).square().min(1.0);
  const Vector shaped = stds.array() * (1 - shares + shares * variances_of(shapes).array()).sqrt();
  return (stds.array() < kInfinity).select(shaped, stds);
}

Vector ResidualShape::stds(const Rows& rows, const GaussianForecasts& gaussian) const {
  return stds_of(shapes_at(rows, gaussian.means), gaussian);
}

Matrix ResidualShape::ends(double level) const {
  constexpr double kLastScores = 2;
  const double missed = 1 - level, known = 2 * kLastScores / (calibration.counts.sum() + 1);
  if (missed >= known) return calibration.ends(level, true);
  Matrix found = calibration.ends(1 - known, true);
  const double stretch = std::log(missed) / std::log(known) - 1;
  found.col(1) -= stretch * found.col(1).cwiseAbs();
  found.col(2) += stretch * found.col(2).cwiseAbs();
  return found;
}

Matrix ResidualShape::forecasts(const Rows& rows, const GaussianForecasts& gaussian,
                                const Vector& half_widths, double quantile,
                                const Matrix& ends) const {
  const Matrix shapes = shapes_at(rows, gaussian.means);
  Matrix found(rows.rows(), 3);
  found.col(0) = stds_of(shapes, gaussian);
  if (half_widths.size() != rows.rows()) refuse("each row needs a forecast");
  found.rightCols(2) =
      calibration.interval(shapes, gaussian.means, gaussian.noise,
                           other_side(half_widths, quantile * gaussian.noise), ends);
  return found;
}

void ResidualShape::validate() const {
  calibration.validate();
  require_intact(features() >= 0 && calibration.counts.sum() > 4 && of_location >= 0 &&
                     of_scale >= 0 && std::isfinite(of_location + of_scale),
                 "the shape of the residuals");
}

}  // namespace bayeslin
