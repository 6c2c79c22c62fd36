#include "core/evidence/one_penalty.hpp"

#include <numeric>

#include "core/base/errors.hpp"
#include "core/evidence/saturated.hpp"
#include "core/terms/penalties.hpp"
#include "core/terms/shrinkage.hpp"

namespace bayeslin::evidence {
namespace {

// Penalties are on columns of unit norm.
//
// Along a direction that the data leaves free, the solve loses digits as ε / √a.
constexpr double kSmallestWhenFree = 1e-14;

// Two rows leave the evidence level. Rounding must not then choose, so the largest penalty wins.
constexpr double kLevel = 1e-10;

RidgeCurve make_curve(Solver& solver, const Vector& scale) {
  if (!solver.system().is_wide()) return {solver.system(), scale};
  const Solver::Subspace& space = solver.subspace(scale);
  return {space.system, Vector::Constant(space.system.features(), scale[0] / space.scale[0])};
}

}  // namespace

OnePenalty::OnePenalty(Solver& solver, Vector scale)
    : system_(solver.system()), scale_(std::move(scale)), curve_(make_curve(solver, scale_)) {}

LearnedPrior OnePenalty::learn(Index target, const Priors& priors) const {
  const std::optional<double> noise = priors.noise;
  Indices features(scale_.size());
  std::iota(features.begin(), features.end(), 0);
  const double coefficients = shared_coefficients(features, priors, system_);
  const auto at = [&](double log_a) { return curve_.at(std::exp(log_a), target); };
  double low = std::log(curve_.smallest_penalty());
  if (at(low).effective < double(curve_.size()) - kHalfCoefficient) {
    // The limit is raised only if that hides no faint direction in which the data says something.
    constexpr double kAboveRounding = 1e-22, kNoDirection = 1e-6;
    const double faint = std::max(low, std::log(kAboveRounding));
    const double raised = std::max(low, std::log(kSmallestWhenFree));
    if (at(faint).effective - at(raised).effective < kNoDirection) low = raised;
  }
  const double unshrunk = std::max(low, std::log(kNoShrinking));
  const double high =
      std::max(low, std::log(largest_shared_penalty(observations(priors, system_), coefficients)));
  const RidgeCurve::Point closest = at(unshrunk);
  const double rank = closest.effective, y_norm = system_.y_norms[target];
  const double free = distinct_weight(system_, rank, closest.objective - closest.penalty);

  // Minus twice the log evidence, up to a constant, and its slope in ln a.
  const double fit_weight = noise ? std::min(square(y_norm / std::sqrt(*noise)), kHuge) : 0;
  const auto cost = [&](const RidgeCurve::Point& p) {
    return p.log_det + (noise ? fit_weight * p.objective : free * std::log(p.objective));
  };
  const auto slope = [&](const RidgeCurve::Point& p) {
    const double rise = (noise ? fit_weight : free / p.objective) * p.penalty - p.effective;
    return std::abs(rise) < kLevel * p.effective ? 0 : rise;
  };

  constexpr double kSomeRank = 0.01;  // below this, every column is constant
  const bool is_informative = rank > kSomeRank && (noise || (y_norm > 0 && free > kNoDof));
  const bool reserves_dof = is_informative && !noise && free - rank < kHalfCoefficient;
  if (reserves_dof) {
    const auto spare = [&](double log_a) {
      return free - at(log_a).effective - reserved_dof(free);
    };
    const double at_low = spare(unshrunk), at_high = spare(high);
    low = at_low >= 0    ? unshrunk
          : at_high <= 0 ? high
                         : find_root(spare, unshrunk, at_low, high, at_high);
  }

  // Where the data cannot choose, each standardised coefficient gets the variance of the noise.
  double best = std::clamp(-std::log(system_.count()), low, high), best_cost = kInfinity;
  const auto consider = [&](double log_a) {
    const double value = cost(at(log_a));
    if (!(value < best_cost - kLevel)) return;
    best = log_a;
    best_cost = value;
  };
  if (is_informative) {
    // The evidence can have several peaks, each a few units of ln a wide.
    double right = high, right_slope = slope(at(high));
    if (right_slope <= 0) consider(high);
    while (right > low) {
      const double left = std::max(low, right - 1), left_slope = slope(at(left));
      if (left_slope < 0 && right_slope >= 0) {
        consider(find_root([&](double t) { return slope(at(t)); }, left, left_slope, right,
                           right_slope));
      }
      right = left;
      right_slope = left_slope;
    }
    if (right_slope >= 0) consider(low);
  }

  const double found = best;
  if (is_informative) {
    const double least =
        priors.unscaled.empty() || system_.factored ? low : std::log(kLeastBesideLevels);
    // Where the data leaves a direction free, rounding blurs the count of coefficients at the
    // smallest penalties. That count is whole, unless some direction is faint.
    constexpr double kFarBelow = 4.6, kBlur = 0.02;
    RidgeCurve::Point loose = at(std::max(low, least - kFarBelow));
    if (std::abs(loose.effective - std::round(loose.effective)) < kBlur)
      loose.effective = std::round(loose.effective);
    const double allowance = shrinkage_allowance(observations(priors, system_), coefficients);
    best = within_allowance(best, std::max(least, low), allowance, [&](double log_a) {
      const RidgeCurve::Point p = at(log_a);
      const double rise = (p.objective - p.penalty) - (loose.objective - loose.penalty);
      return Shrinkage{loose.effective - p.effective,
                       rise * (noise ? fit_weight : free / p.objective)};
    });
  }
  // Away from a peak of the evidence, the noise comes from the residuals.
  const bool is_peak =
      best == found && (best < high || !priors.limits_shrinkage) && (best > low || reserves_dof);
  const RidgeCurve::Point point = at(best);
  LearnedPrior result{
      Prior::from_diagonal((std::exp(best / 2) * scale_).cwiseAbs2(), Vector::Zero(scale_.size())),
      std::max(point.effective, 0.0), noise || (is_informative && is_peak)};
  constexpr double kSmallestPrior = 1e-320;  // a subnormal number with three digits left
  if (!(result.prior.diagonal.array() > kSmallestPrior &&
        result.prior.diagonal.array() < kLargestSquare)
           .all()) {
    refuse("X is too large or too small for a prior to be learned on it. Rescale the data");
  }
  if (result.fixes_noise) {
    result.prior.noise =
        noise ? *noise : std::max(point.objective / free * square(y_norm), kSmallestSquare);
  }
  return result;
}

}  // namespace bayeslin::evidence
