#include "core/glm/steps.hpp"

#include "core/linalg/products.hpp"

namespace bayeslin::glm {
namespace {

double level_at(const LinearFunction& function, const Centre& mean) {
  if (function.coef.rows() != mean.size()) refuse("the rows do not match the fit");
  return function.level[0] + (mean - function.mean).dot(function.coef.col(0));
}

}  // namespace

LinearFunction stepped(const LinearFunction* from, const Posterior& fit, double share) {
  if (!from) return fit.mean_function();
  const double level = level_at(*from, fit.mean);
  LinearFunction both{fit.mean, Matrix(fit.features(), 2), Vector(2)};
  both.coef << fit.coef + (1 - share) * (from->coef.col(0) - fit.coef), from->coef.col(0);
  both.level << fit.level + (1 - share) * (level - fit.level), level;
  return both;
}

double step_length(const LinearFunction& from, const Posterior& fit) {
  const double of_level =
      fit.has_intercept ? fit.weight * square(fit.level - level_at(from, fit.mean)) : 0;
  return std::sqrt((of_level + fit.precision->squared_norm(fit.coef - from.coef.col(0))) /
                   fit.prior.noise);
}

double weight_change(const Moments& before, const Moments& after) {
  if (before.features != after.features) refuse("the moments have different features");
  const auto squares = [](const Moments& moments, Index j) {
    return moments.precise ? moments.second_moments.col(j).squaredNorm()
                           : moments.second_moments(j, j);
  };
  double largest = std::abs(std::log(after.weight / before.weight));
  for (Index j = 0; j < after.features; ++j)
    largest = std::max(
        largest, std::abs(std::log((squares(after, j) + kTiny) / (squares(before, j) + kTiny))));
  return largest;
}

Posterior finished_fit(Posterior fit, double dispersion, double dof, double log_evidence) {
  fit.prior.noise = dispersion;
  if (dof < kInfinity) fit.learn_noise_with(dof);
  fit.log_evidence = log_evidence;
  return fit;
}

double occam_factor(const Posterior& fit) {
  const double noise = fit.prior.noise;
  return fit.log_evidence +
         (fit.row_weight() * (kLogTwoPi + std::log(noise)) + fit.rss / noise) / 2;
}

Moments moments_at(Moments moments, double level, const Vector& coef, const Vector& gradient) {
  const Index d = moments.features;
  if (moments.precise || moments.targets != 1 || coef.size() != d || gradient.size() != d + 2)
    refuse("the gradient does not match the moments");
  Matrix& scatter = moments.second_moments;
  const Vector pull = gradient.tail(d);
  const Vector fitted = product(scatter.topLeftCorner(d, d), coef);
  // The residuals' own squares move no coefficient. They only have to exceed what a step can gain.
  scatter(d, d) = coef.dot(fitted + 2 * pull) + std::max(scatter(d, d), 2 * gradient[0]);
  scatter.col(d).head(d) = scatter.row(d).head(d) = fitted + pull;
  moments.mean.origin[d] = level + gradient[1] / moments.weight;
  moments.mean.offset[d] = 0;
  moments.known_products = std::make_shared<Moments::KnownProducts>();
  return moments;
}

}  // namespace bayeslin::glm
