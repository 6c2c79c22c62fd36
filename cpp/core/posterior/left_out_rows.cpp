#include "core/posterior/left_out_rows.hpp"

#include "core/data/checks.hpp"

namespace bayeslin {
namespace {

// A leverage has the relative error of the coefficients, so a value of 1 - uh below the one
// returned counts as zero.
double least_rest_of(const Posterior& posterior) {
  return std::max(1e-11, 10 * posterior.accuracy.coef);
}

void require_fitted_rows(const Posterior& posterior, const Vector& y, const Vector& residuals,
                         const Vector& weights, double count) {
  // RSS from plain moments is only good to a share of the squares of y about their mean.
  constexpr double kSameWeight = 1e-9, kSameResiduals = 1e-5, kUnresolved = 1e-6;
  const auto norm = [&](const Vector& values) {
    return Vector(weights.cwiseSqrt().cwiseProduct(values)).stableNorm();
  };
  const double slack = (kSameResiduals + posterior.accuracy.noise) * std::sqrt(posterior.rss) +
                       kUnresolved * norm(y.array() - posterior.level) + 16 * kEpsilon * norm(y);
  if (std::abs(count - posterior.row_weight()) <=
          kSameWeight * (count + posterior.prior_weight()) &&
      std::abs(norm(residuals) - std::sqrt(posterior.rss)) <= slack)
    return;
  refuse("leave_one_out needs the very rows and weights that the model was fitted on. ",
         "For other rows, use forecast");
}

}  // namespace

Matrix left_out_forecasts(const Posterior& posterior, const Data& data, Index target) {
  const Index n = data.rows();
  check_rows(data, 0, n);
  const Vector y = data.y.to_matrix().col(target);
  Vector fitted(n), leverages(n), weights(n);
  const Leverage of_rows(*posterior.precision, posterior.mean, posterior.base_leverage(), data.x);
  predict(data.x, posterior.mean_function(), {fitted.data()}, &of_rows, {}, {leverages.data()});
  data.weights(0, n, weights.data());
  const Vector frequencies = data.frequencies(), scales = data.scales();
  require_fitted_rows(posterior, y, y - fitted, weights, frequencies.sum());

  const double least_rest = least_rest_of(posterior);
  const bool refits_noise =
      posterior.learns_noise && posterior.prior.rank() == 0 && posterior.prior_weight() == 0;
  Matrix forecasts(n, 3);
  for (Index i = 0; i < n; ++i) {
    const double u = std::min(frequencies[i], 1.0), r = y[i] - fitted[i];
    const double s = scales[i], h = leverages[i] / square(s);
    const double removed = weights[i] / std::max(frequencies[i], 1.0);  // the weight of u rows
    const double rest = u > 0 ? 1 - removed * leverages[i] : 1;
    const double dof = posterior.dof - (refits_noise ? u : 0);
    if (!(rest > least_rest)) {
      forecasts.row(i) << std::numeric_limits<double>::quiet_NaN(), kInfinity, dof;
      continue;
    }
    const double rss = std::max(posterior.rss - removed * r * r / rest, kEpsilon * posterior.rss);
    const double noise = refits_noise ? rss / dof : posterior.prior.noise;
    forecasts.row(i) << fitted[i] - r * (1 - rest) / rest,
        dof > kNoDof ? s * std::sqrt(noise * (1 + h / rest)) : kInfinity, dof;
  }
  return forecasts;
}

Vector studentised_residuals(const Posterior& posterior, const Data& data,
                             const LinearFunction& fit) {
  const Index n = data.rows();
  if (data.y.columns() != 1 || fit.coef.cols() != 1) refuse("residuals are of one target");
  Vector residuals(n), h(n), y(n);
  const Leverage of_rows(*posterior.precision, posterior.mean, posterior.base_leverage(), data.x);
  // Both levels are taken at the posterior's centre.
  const double level = fit.level[0] + (posterior.mean - fit.mean).dot(fit.coef.col(0));
  predict(data.x, {posterior.mean, fit.coef, Vector::Constant(1, level)}, {residuals.data()},
          &of_rows, {}, {h.data()});
  data.y.copy(0, n, y.data(), 1);
  residuals = y - residuals;
  Vector& rest = y;
  data.weights(0, n, rest.data());
  if (data.weight) rest.array() /= data.frequencies().array().max(1.0);
  rest = 1 - rest.array() * h.array();
  if (data.scaled) {
    const Vector scales = data.scales();
    residuals.array() /= scales.array();
    h.array() /= scales.array().square();
  }
  residuals.array() /= (rest.array() * (rest + h).array()).sqrt();
  const double least_rest = least_rest_of(posterior);
  for (Index i = 0; i < n; ++i) {
    if (!(rest[i] > least_rest)) residuals[i] = std::numeric_limits<double>::quiet_NaN();
  }
  return residuals;
}

}  // namespace bayeslin
