#include "core/stream/redundancy.hpp"

namespace bayeslin {
namespace {

constexpr double kUnseen = 1e-9;  // a share of the coefficients that changes no answer

// The weights of the faint prior: the weak one, or if there is none, the stated one.
Vector faint_prior(const StreamFit& fit, const Buffer& weights) {
  const Index d = fit.features();
  if (!fit.weak.is_in_use) return weights.head(d);
  return weights.head(d).cwiseProduct(fit.prior.is_weak.head(d));
}

Vector divide(const StreamFit& fit, const Vector& v) {
  Buffer right(v), out(v.size());
  std::visit([&](const auto& form) { form.divide(right.data(), out.data()); }, fit.form);
  return out.head(v.size());
}

// The map T of redundancy.hpp, and tests on its results. Sizes are in the metric of Λ.
struct Held {
  explicit Held(const StreamFit& stream)
      : fit(stream), prior(faint_prior(fit, fit.prior.held)), roots(prior.cwiseSqrt()) {}

  Vector part_of(const Vector& v) const { return divide(fit, prior.cwiseProduct(v)); }
  double size_of(const Vector& v) const { return roots.cwiseProduct(v).stableNorm(); }

  // Whether rounding explains the `part` that T has left of a vector of size `whole`. A
  // cross-product of a feature with the residuals is right to a few ε times their two norms.
  bool is_rounding(const Vector& part, double whole) const {
    constexpr double kRoundings = 64;
    constexpr double kDecided = 1e-6;  // the prior's share of a direction that the rows decide
    // T would leave it nearly as it is, were its direction free.
    if (!(size_of(part - part_of(part)) <= std::max(size_of(part) / 2, kDecided * whole)))
      return false;
    const Vector information =
        std::visit([](const auto& form) { return form.information(); }, fit.form);
    const Vector norms = information.cwiseAbs().cwiseSqrt() +
                         std::sqrt(fit.mean.weight) * fit.mean.centre().origin.cwiseAbs();
    const Vector pulls = (roots.array() > 0).select(norms.cwiseQuotient(roots), 0);
    const double residual =
        std::sqrt(fit.weak.is_in_use || !fit.noise.known ? fit.noise.objective
                                                         : *fit.noise.known * fit.count);
    return size_of(part) <= kRoundings * kEpsilon * pulls.stableNorm() * residual;
  }

  const StreamFit& fit;
  Vector prior, roots;
};

}  // namespace

bool outweigh_rounding(StreamFit& fit) {
  // These are margins over the squared rounding: of n updates to the factor, and of the values.
  constexpr double kOverUpdates = 1e6, kOverValues = 1e4, kLargestShare = 1e-12;
  StreamPrior& prior = fit.prior;
  if (!fit.weak.is_in_use || prior.share >= kLargestShare) return false;
  const Vector information =
      std::visit([](const auto& form) { return form.information(); }, fit.form);
  const double updates = std::min(double(fit.rows), std::max(fit.count, 1.0));
  double growth = 1;
  for (Index j = 0; j < fit.features(); ++j) {
    if (prior.is_weak[j] == 0 || prior.wanted[j] == 0) continue;
    const double rounding = kOverUpdates * square(kEpsilon) * updates * information[j] +
                            kOverValues * fit.mean.weight * square(kEpsilon * fit.mean.x_origin[j]);
    growth = std::max(growth, std::min(rounding / prior.wanted[j], kLargestShare / prior.share));
  }
  if (growth < 2) return false;
  prior.share *= growth;
  for (Index j = 0; j < fit.features(); ++j) {
    if (prior.is_weak[j] > 0) prior.wanted[j] = std::min(prior.wanted[j] * growth, kHuge);
  }
  return true;
}

bool may_be_redundant(const StreamFit& fit) {
  // A stated prior always has some share. It is looked into only if it holds much of a direction.
  constexpr double kMuchOfOne = 0.1;
  const bool has_weak = fit.weak.is_in_use;
  if (fit.has_family || (!has_weak && fit.prior.rows.size() > 0)) return false;
  const Buffer& variances = std::visit(
      [](const auto& form) -> const Buffer& { return form.rough_variances(); }, fit.form);
  double share = 0;
  for (Index j = 0; j < fit.features(); ++j)
    share += (has_weak ? fit.prior.is_weak[j] : 1) * fit.prior.held[j] * variances[j];
  return share > (has_weak ? kUnseen : kMuchOfOne);
}

void remove_rounding(const StreamFit& fit, Eigen::Ref<Vector> coef) {
  constexpr int kMostSteps = 20;      // each gains half a digit at least
  constexpr double kLongestStep = 2;  // what is held of a prior is seldom more than is wanted
  // Rows that the fit passes through leave no residuals, whose rounding could pull.
  if (fit.weak.is_in_use && fit.count <= double(fit.features()) &&
      fit.noise.spare_weight < NoiseTracker::kLeastDof)
    return;
  const Held held(fit);
  // A half-life wears the prior down unevenly, so the aim is the least penalty at its full weights.
  const Vector wanted = faint_prior(fit, fit.prior.wanted);
  const double size = held.size_of(coef - fit.prior.mean);
  // Each further T takes out more of the directions that are only nearly free.
  const auto free_part = [&](const Vector& pull) {
    return held.part_of(held.part_of(divide(fit, pull)));
  };
  Vector free = free_part(held.prior.cwiseProduct(coef - fit.prior.mean));
  if (!held.is_rounding(free, size)) return;
  for (int i = 0; i < kMostSteps; ++i) {
    const Vector slope = wanted.cwiseProduct(coef - fit.prior.mean);
    if (i > 0 || wanted != held.prior) free = free_part(slope);
    const double best =
        wanted == held.prior ? 1 : slope.dot(free) / free.dot(wanted.cwiseProduct(free));
    if (!(held.size_of(free) > kEpsilon * size) || !std::isfinite(best)) return;
    coef -= std::clamp(best, 0.0, kLongestStep) * free;
    if (held.size_of(free) < kUnseen * size) return;
  }
}

Forecast forecast_without_rounding(const StreamFit& fit, const double* x, double* scratch) {
  constexpr double kVastLeverage = 1e4;
  Forecast forecast = fit.forecast(x, scratch);
  const bool has_residuals = fit.noise.spare_weight >= NoiseTracker::kLeastDof;
  if (!(forecast.leverage > kVastLeverage && has_residuals && may_be_redundant(fit)))
    return forecast;
  const Index d = fit.features();
  Buffer coef(d), gain(d);
  std::visit([&](const auto& form) { form.solve(coef.data(), gain.data()); }, fit.form);
  remove_rounding(fit, coef.head(d));
  const Vector centred = (Numbers(x, d) - fit.mean.x_origin.head(d)) - fit.mean.x_offset.head(d);
  forecast.mean = fit.mean.y_origin + (fit.mean.y_offset + centred.dot(coef.head(d)));
  return forecast;
}

bool is_biased_by_weak_prior(const StreamFit& fit, const double* last_row) {
  // With hardly more rows than features, some direction is poorly seen by chance, and soon is not.
  // Only Sherman-Morrison's prior is strong enough for that to show.
  constexpr double kFewDof = 4, kLargeBias = 0.01, kVisibleBias = 1e-3;
  constexpr double kTypicalRow = 1e-7;  // the least share of a mean row's information that counts
  if (!fit.weak.is_in_use || !may_be_redundant(fit)) return false;
  if (fit.covariance() && fit.noise.spare_weight < 1) return false;
  const Held held(fit);
  const Vector apart = fit.coef() - fit.prior.mean, part = held.part_of(apart);
  const double least =
      fit.covariance() && fit.noise.spare_weight < kFewDof ? kLargeBias : kVisibleBias;
  if (!(held.size_of(part) > least * held.size_of(apart)) ||
      held.is_rounding(part, held.size_of(apart)))
    return false;
  if (!last_row) return true;

  // What the rows know along u is uᵀ(A - Λ)u.
  const Index d = fit.features();
  const Numbers row(last_row, d);
  const Vector centred = (row - fit.mean.x_origin.head(d)) - fit.mean.x_offset.head(d);
  const double along = std::abs(centred.dot(part));
  const double known = part.dot(held.prior.cwiseProduct(apart - part));
  const double rounding = std::sqrt(fit.mean.weight) * kEpsilon *
                          (row.cwiseAbs() + centred.cwiseAbs()).dot(part.cwiseAbs());
  return along > rounding && square(along) * fit.mean.weight > kTypicalRow * known;
}

}  // namespace bayeslin
