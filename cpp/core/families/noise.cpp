#include "core/families/noise.hpp"

#include <utility>

#include "core/data/scales.hpp"
#include "core/posterior/left_out_rows.hpp"

namespace bayeslin {
namespace {

// Each residual over its known scale, and widened by as much as fitting its row has narrowed it.
// A row that the fit passes through says nothing of the noise, and gets no weight.
std::pair<Vector, Vector> studentised(const Data& sample, const Data& weighted,
                                      const Posterior& posterior) {
  const Vector residuals = studentised_residuals(posterior, weighted, posterior.mean_function());
  const auto is_lost = residuals.array().isNaN();
  const Vector ratios = weighted.scales().cwiseQuotient(sample.scales());
  return {is_lost.select(0, residuals.cwiseProduct(ratios)),
          is_lost.select(0, sample.frequencies())};
}

}  // namespace

Noise Noise::varying(const Data& sample, const Posterior& posterior, const Noise& before) {
  // Rows that are fitted exactly would have their residuals shrink with every round. So the size
  // that sets the floor of the scale is found once, and it does not vanish if they are most rows.
  constexpr double kLeastShareOfMean = 0.1;
  const auto [residuals, weights] = studentised(sample, before.scaled(sample), posterior);
  if (!(weights.sum() > 0)) return before;
  Noise noise = before;
  if (before.log_shape.functions() == 0)
    noise.scale = typical_size(residuals, weights, kLeastShareOfMean);
  // Residuals that are only rounding have no shape.
  constexpr double kRounding = 1e3 * kEpsilon;
  const Vector y = sample.y.to_matrix().col(0).cwiseQuotient(sample.scales());
  if (!(noise.scale > kRounding * y.cwiseAbs().dot(weights / weights.sum()))) return before;

  SurfaceFit fit(sample.x, posterior.coef, weights);
  const Vector logs = fit.add_log_scale(residuals / noise.scale, 1, false);
  const double shift =
      0.5 * std::log((2 * logs).array().exp().matrix().dot(weights) / weights.sum());
  noise.log_shape = fit.surface();
  noise.log_shape.heights.array() -= shift;
  noise.log_shape.low.array() -= shift;
  noise.log_shape.high.array() -= shift;
  return noise;
}

// A Gaussian interval has one width for all its tails. If far rows counted in full, a single one
// could widen every interval, so a residual counts as no more than kFar deviations (Huber's second
// proposal, 1964). That takes a thousandth from the variance of Gaussian noise.
Noise Noise::measured(const Data& sample, const Posterior& posterior) const {
  constexpr double kFar = 3.5, kSettled = 1e-12;
  constexpr int kMostSteps = 100;
  Noise noise = *this;
  noise.scale = std::sqrt(posterior.prior.noise);
  const Data weighted = scaled(sample);
  const auto [residuals, weights] = studentised(weighted, weighted, posterior);
  if (log_shape.functions() == 0 || !(weights.sum() > 0)) return noise;
  const Vector sizes = residuals.cwiseAbs() / noise.scale, shares = weights / weights.sum();
  if (sizes.maxCoeff() <= kFar && posterior.row_weight() < weights.sum() + 1) return noise;
  const double least = sizes.dot(shares);  // holds it up where nearly all residuals are zero
  double ratio = std::sqrt(sizes.cwiseAbs2().dot(shares));
  for (int step = 0; step < kMostSteps; ++step) {
    const double next =
        std::max(std::sqrt(sizes.cwiseMin(kFar * ratio).cwiseAbs2().dot(shares)), least);
    if (!(std::exchange(ratio, next) - next > kSettled * next)) break;
  }
  if (ratio > 0) noise.scale *= ratio;
  return noise;
}

double Noise::move(const Data& sample, const Posterior& before, const Posterior& after) const {
  const Data weighted = scaled(sample);
  Eigen::Matrix<double, 2, Eigen::Dynamic> means(2, sample.rows());
  predict(sample.x, joint_mean_function({&before, &after}), {means.data(), 2});
  const Vector moves = (means.row(1) - means.row(0)).transpose() / std::sqrt(after.prior.noise);
  const Vector frequencies = sample.frequencies();
  return std::sqrt(moves.cwiseQuotient(weighted.scales()).cwiseAbs2().dot(frequencies) /
                   frequencies.sum());
}

Vector Noise::shape(const Rows& rows) const {
  if (log_shape.functions() == 0) return Vector::Ones(rows.rows());
  return log_shape.at(rows).col(1).array().exp();
}

Data Noise::scaled(const Data& data) const {
  if (log_shape.functions() == 0) return data;
  const Vector scales = shape(data.x);
  return with_scales(data, Rows::of(scales));
}

void Noise::validate() const {
  constexpr double kLargestLog = 130;  // its exponential is a scale in range
  require_intact(scale > 0 && std::isfinite(scale) && dof > 0, "the noise");
  if (log_shape.functions() == 0) return;
  log_shape.validate(log_shape.origin.size(), 1);
  require_intact(std::max(log_shape.high[0], -log_shape.low[0]) < kLargestLog, "the noise");
}

}  // namespace bayeslin
