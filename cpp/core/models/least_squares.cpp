#include "core/models/least_squares.hpp"

namespace bayeslin {
namespace {

constexpr double kTwoDigits = 300;
// This is the largest error allowed in the standard errors, which no pass refines.
constexpr double kErrorOfStandardErrors = 1e-11;
constexpr double kFewValues = 200'000;  // a pass over so many takes under a millisecond

bool is_unfinished(const std::optional<Refinement>& refinement) {
  return refinement && !refinement->is_done();
}

// Returns whether plain arithmetic has lost more than about two digits of the fit or of its
// residuals.
bool has_lost_digits(const System& system, const Solution& solution, const Posterior& posterior,
                     Index t) {
  const double terms = posterior.mean.origin.cwiseAbs().dot(posterior.coef.cwiseAbs());
  const double size = std::abs(posterior.intercept) + system.y_norms[t] / std::sqrt(system.weight);
  return system.factored || solution.error > kTwoDigits * kEpsilon ||
         solution.noise_error[t] > kErrorOfStandardErrors || terms > kTwoDigits * size;
}

// Returns the goodness of a fit with `count` parameters. R² compares it with a fit whose residual
// norm is `total`. F tests `slopes` coefficients, without which the residual norm is `within`.
Goodness goodness_of(const Posterior& fit, double total, double within, bool has_constant,
                     Index count, Index slopes) {
  const double undefined = std::numeric_limits<double>::quiet_NaN();
  const auto share_of = [&](double norm) {
    return norm > 0 ? std::min(square(std::sqrt(fit.rss) / norm), 1.0) : undefined;
  };
  const double n = fit.row_weight(), dof = fit.dof > 0 ? fit.dof : undefined;
  const double left = share_of(within), deviance = -2 * log_likelihood(fit);
  double f = slopes > 0 ? (1 - left) / double(slopes) / (left / dof) : undefined;
  if (fit.sandwich) f = slopes == fit.precision->rank() ? fit.sandwich.wald : undefined;
  return {1 - share_of(total),
          1 - share_of(total) * (n - has_constant) / dof,
          1 - left,
          deviance + 2 * double(count),
          deviance + std::log(n) * double(count),
          f,
          double(slopes)};
}

}  // namespace

LeastSquaresFit::LeastSquaresFit(const Moments& moments, bool fit_intercept)
    : refinements_(moments.targets) {
  Solver solver(System(moments, fit_intercept));
  const System& system = solver.system();
  system.require_resolved_targets();
  const Prior flat = Prior::isotropic(system.features(), 0);
  const Solution solution = solver.solve(flat, 0, system.targets());
  wants_precise_ = !moments.precise && solution.error > kErrorOfStandardErrors;
  const bool can_refine = !wants_precise_ && !system.is_wide() && system.features() > 0;
  const bool is_cheap = double(moments.rows) * double(system.features() + 1) <= kFewValues;
  for (Index t = 0; t < system.targets(); ++t) {
    Posterior& posterior =
        unrefined_.emplace_back(Posterior::from_solution(system, t, solution, t, flat));
    posterior.accuracy.noise = solution.noise_error[t];
    if (can_refine && (is_cheap || has_lost_digits(system, solution, posterior, t)))
      refinements_[t].emplace(posterior, t);
  }
  system_.has_intercept = system.has_intercept;
  system_.weight = system.weight;
  system_.scaling = system.scaling;
  system_.y_norms = system.y_norms;
}

bool LeastSquaresFit::wants_pass() const {
  return std::any_of(refinements_.begin(), refinements_.end(), is_unfinished);
}

LeastSquaresFit::Sums LeastSquaresFit::sums(const Data& data) const {
  Sums found;
  for (const auto& refinement : refinements_) {
    if (is_unfinished(refinement)) found.push_back(refinement->sums(data));
  }
  return found;
}

void LeastSquaresFit::correct(const Sums& total) {
  size_t next = 0;
  for (auto& refinement : refinements_) {
    if (is_unfinished(refinement)) refinement->correct(total.at(next++));
  }
}

std::vector<Posterior> LeastSquaresFit::posteriors() const {
  std::vector<Posterior> all;
  for (Index t = 0; t < length(unrefined_); ++t) {
    Posterior& posterior =
        all.emplace_back(refinements_[t] ? refinements_[t]->result() : unrefined_[t]);
    posterior.estimate_noise(system_, t, double(posterior.precision->rank()));
    if (!(posterior.dof > 0)) posterior.accuracy.noise = 0;
  }
  return all;
}

double log_likelihood(const Posterior& posterior) {
  const double n = posterior.row_weight();
  return -0.5 * n * (kLogTwoPi + 1 + std::log(posterior.rss) - std::log(n)) -
         posterior.scaling.log_scales;
}

std::vector<Goodness> goodness_of_fit(const Moments& moments,
                                      const std::vector<const Posterior*>& posteriors) {
  if (length(posteriors) != moments.targets) refuse("there must be one fit for each target");
  const Index count = posteriors[0]->precision->rank() + posteriors[0]->has_intercept;
  Solver centred(System(moments, true));
  // Centring lowers the features' rank by one exactly when they span the constant.
  const bool has_constant =
      posteriors[0]->has_intercept ||
      centred.solve(Prior::isotropic(moments.features, 0), 0, 1).precision->rank() < count;
  const Vector norms = has_constant ? centred.system().y_norms : System(moments, false).y_norms;
  std::vector<Goodness> all;
  for (Index t = 0; t < moments.targets; ++t) {
    all.push_back(
        goodness_of(*posteriors[t], norms[t], norms[t], has_constant, count, count - has_constant));
  }
  return all;
}

std::vector<Goodness> goodness_within(const Absorbed& absorbed, const Moments& within,
                                      const std::vector<const Posterior*>& posteriors) {
  if (length(posteriors) != absorbed.targets || within.targets != absorbed.targets)
    refuse("there must be one fit for each target");
  const Index rank = posteriors[0]->precision->rank();
  const Vector norms = System(within, true).y_norms;
  std::vector<Goodness> all;
  for (Index t = 0; t < within.targets; ++t) {
    all.push_back(goodness_of(*posteriors[t], absorbed.norms[absorbed.features + t], norms[t], true,
                              rank + absorbed.rank, rank));
  }
  return all;
}

bool wants_precise_errors(const std::vector<Posterior>& posteriors) {
  return std::any_of(posteriors.begin(), posteriors.end(), [](const Posterior& posterior) {
    return std::max(posterior.accuracy.coef, posterior.accuracy.noise) > kErrorOfStandardErrors;
  });
}

}  // namespace bayeslin
