#include "core/glm/links.hpp"

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

constexpr Index kRowsAtOnce = 2048;

double normal_below(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

Vector exponentials_of(Vector values) {
  exponentials(values.data(), values.size(), values.data());
  return values;
}

Vector slopes_of(Link link, const Vector& eta, const Vector& means) {
  const auto mu = means.array();
  if (link == Link::logit) return mu * (1 - mu);
  if (link == Link::probit) return exponentials_of(-(eta.array().square() + kLogTwoPi) / 2);
  if (link == Link::cloglog) return exponentials_of(eta - exponentials_of(eta));
  if (link == Link::inverse) return -mu.square();
  return link == Link::log ? means : Vector(Vector::Ones(eta.size()));
}

Vector curvatures_of(Link link, const Vector& eta, const Vector& means, const Vector& slopes) {
  if (link == Link::logit) return slopes.array() * (1 - 2 * means.array());
  if (link == Link::probit) return -slopes.cwiseProduct(eta);
  if (link == Link::cloglog) return slopes - exponentials_of(2 * eta - exponentials_of(eta));
  if (link == Link::inverse) return -2 * slopes.cwiseProduct(means);
  return link == Link::log ? means : Vector(Vector::Zero(eta.size()));
}

// Calls add(first row, weight, η) for each node of a rule that suits the rows' variances.
template <class Add>
void for_nodes(const VectorView& eta, const VectorView& variances, Add add) {
  static const NormalRule rules[] = {normal_rule(1), normal_rule(8), normal_rule(64)};
  parallel_for(ceil_divide(eta.size(), kRowsAtOnce), 400.0 * double(eta.size()), [&](Index task) {
    const Index first = task * kRowsAtOnce, count = std::min(kRowsAtOnce, eta.size() - first);
    if (variances.size() == 0) return add(first, 1.0, Vector(eta.segment(first, count)));
    const Vector deviations = variances.segment(first, count).cwiseMin(1e6).cwiseSqrt();
    const NormalRule& rule = rules[deviations.any() + (deviations.array() > 0.15).any()];
    for (Index k = 0; k < rule.nodes.size(); ++k)
      add(first, rule.weights[k], Vector(eta.segment(first, count) + rule.nodes[k] * deviations));
  });
}

}  // namespace

std::shared_ptr<const Likelihood> make_likelihood(const Family& family) {
  if (family.name == "binomial") return binomial(family);
  if (family.name == "gamma") return gamma(family);
  if (family.name == "negative-binomial") return negative_binomial(family);
  if (family.name == "poisson") return poisson(family);
  if (family.name == "tweedie") return tweedie(family);
  refuse("there is no family ", family.name);
}

double link_of(Link link, double mean) {
  if (link == Link::identity) return mean;
  if (link == Link::log) return std::log(mean);
  if (link == Link::inverse) return 1 / mean;
  if (link == Link::cloglog) return std::log(-std::log1p(-mean));
  const double log_odds = std::log(mean) - std::log1p(-mean);
  if (link == Link::logit) return log_odds;
  // This is within 3% of the normal quantile, which is enough for a start.
  return std::copysign(std::sqrt(-1.5708 * std::log(4 * mean * (1 - mean))), log_odds);
}

std::pair<double, double> mean_and_slope(Link link, double eta) {
  if (link == Link::log) return {std::exp(eta), std::exp(eta)};
  if (link == Link::logit) {
    const double mean = 1 / (1 + std::exp(-eta));
    return {mean, mean * (1 - mean)};
  }
  const Vector one = Vector::Constant(1, eta), mean = means_of(link, one);
  return {mean[0], slopes_of(link, one, mean)[0]};
}

Vector means_of(Link link, const VectorView& eta) {
  if (link == Link::logit) return 1 / (1 + exponentials_of(-eta).array());
  if (link == Link::probit) return eta.unaryExpr(&normal_below);
  if (link == Link::cloglog)
    return eta.unaryExpr([](double x) { return -std::expm1(-std::exp(x)); });
  if (link == Link::log) return eta.unaryExpr([](double x) { return std::exp(x); });
  if (link == Link::identity) return eta;
  return (eta.array() > 0).select(eta.cwiseInverse(), std::numeric_limits<double>::quiet_NaN());
}

Matrix averaged_means(Link link, const VectorView& eta, const VectorView& variances) {
  if (variances.size() > 0 && variances.size() != eta.size()) refuse("each row needs a variance");
  if (variances.size() > 0 && !is_bounded(link))
    return averaged_means(link, link == Link::log ? Vector(eta + variances / 2) : Vector(eta),
                          Vector());
  Matrix found(eta.size(), 3);
  if (variances.size() > 0) found.setZero();
  for_nodes(eta, variances, [&](Index first, double weight, const Vector& at) {
    const Vector means = means_of(link, at), slopes = slopes_of(link, at, means);
    Matrix terms(at.size(), 3);
    terms << means, slopes, curvatures_of(link, at, means, slopes);
    if (variances.size() > 0) terms = found.middleRows(first, at.size()) + weight * terms;
    if (is_bounded(link)) terms.col(0) = (terms.col(0).array() > 1).select(1, terms.col(0));
    found.middleRows(first, at.size()) = terms;
  });
  return found;
}

void write_shifted_means(Link link, const VectorView& eta, const VectorView& shift,
                         const VectorView& variances, Eigen::Ref<Vector> means,
                         Eigen::Ref<Vector> slopes) {
  const Index n = eta.size();
  if (means.size() != n || slopes.size() != n || (shift.size() != 1 && shift.size() != n) ||
      (variances.size() > 0 && variances.size() != n))
    refuse("the rows do not match");
  parallel_for(ceil_divide(n, kRowsAtOnce), 100.0 * double(n), [&](Index task) {
    const Index first = task * kRowsAtOnce, count = std::min(kRowsAtOnce, n - first);
    const Vector at = shift.size() == 1
                          ? Vector(eta.segment(first, count).array() + shift[0])
                          : Vector(eta.segment(first, count) + shift.segment(first, count));
    if (variances.size() == 0) {
      const Vector found = means_of(link, at);
      means.segment(first, count) = found;
      slopes.segment(first, count) = slopes_of(link, at, found);
    } else {
      const Matrix found = averaged_means(link, at, variances.segment(first, count));
      means.segment(first, count) = found.col(0);
      slopes.segment(first, count) = found.col(1);
    }
  });
}

Vector mean_deviations(Link link, const VectorView& eta, const VectorView& variances) {
  const Matrix averaged = averaged_means(link, eta, variances);
  if (link == Link::log)
    return averaged.col(0).cwiseProduct(
        variances.unaryExpr([](double v) { return std::sqrt(std::expm1(v)); }));
  if (!is_bounded(link)) return averaged.col(1).cwiseAbs().cwiseProduct(variances.cwiseSqrt());
  Vector squares = Vector::Zero(eta.size());
  for_nodes(eta, variances, [&](Index first, double weight, const Vector& at) {
    squares.segment(first, at.size()) +=
        weight * (means_of(link, at) - averaged.col(0).segment(first, at.size())).cwiseAbs2();
  });
  return squares.cwiseSqrt();
}

}  // namespace bayeslin::glm
