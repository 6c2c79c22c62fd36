#include "core/models/bayesian.hpp"

#include "core/inference/evidence.hpp"
#include "core/inference/relevance.hpp"

namespace bayeslin {

namespace {

// One target's posterior, from a system less the fit of the prior's mean.
Posterior fit_target(Solver& solver, const PriorSearch* search, const Assumptions& given, Index t) {
  const System& system = solver.system();
  Prior prior = given.prior;
  std::optional<double> effective;
  bool has_noise = true;
  std::optional<Relevance> relevance;
  if (given.learns_prior && given.by_feature) {
    if (!given.curves.empty())
      refuse("prior_precision=\"ard\" takes no splines, which learn a prior of their own");
    relevance = learn_relevance(system, t, given.noise);
    prior = relevance->prior;
    prior.mean = given.prior.mean;
    effective = relevance->effective;
    has_noise = given.noise.has_value();
  } else if (given.learns_prior || !given.curves.empty()) {
    PriorSearch::Result found =
        given.curves.empty()
            ? search->run(t, given.noise)
            : search_smoothness(solver, t, given.curves, prior,
                                given.learns_prior ? search->scale() : Vector(), given.noise);
    prior = std::move(found.prior);
    prior.mean = given.prior.mean;
    effective = found.effective;
    has_noise = found.fixes_noise;
  } else if (given.noise || prior.rank() > 0) {
    prior = prior.at_noise(given.noise ? *given.noise : search_noise(solver, prior, t));
  } else {
    has_noise = false;
  }

  Solution solution = solver.solve(prior, t, 1);
  if (relevance) relevance->apply_to(solution);
  Posterior posterior = Posterior::from_solution(system, t, solution, 0, std::move(prior));
  if (relevance) posterior.relevant = relevance->mask;
  if (!given.noise) {
    if (!effective) effective = solution.precision->effective_coefficients(posterior.prior);
    has_noise ? posterior.learn_noise_with(system.free_weight() - *effective)
              : posterior.estimate_noise(system, t, *effective);
    if (posterior.dof > 0) posterior.accuracy.noise = solution.noise_error[0];
  }
  posterior.log_evidence = log_evidence(system, posterior.prior, solution, 0);
  return posterior;
}

// The fit with the prior's row at this noise. The noise is learned as if from `count` rows.
Posterior fit_with_prior_row(const Moments& moments, const Vector& scale, const Assumptions& given,
                             Index t, double noise, double count) {
  Moments row = Moments::empty(moments.features, moments.targets, moments.precise);
  row.targets_apart = moments.targets_apart;
  row.rows = 1;
  row.weight = noise / given.intercept_prior[1];
  row.mean.origin[moments.features + t] = given.intercept_prior[0];
  if (!(row.weight > kSmallestSquare && row.weight < kLargestValue))
    refuse("the variance of intercept_prior is too far from that of the noise");
  System system(moments.merged(row), true);
  if (moments.scaling) system.scaling.count = moments.count() + 1;  // however heavy that row is
  system.uncounted = system.free_weight() - count;
  system.subtract_fit(t, given.prior.mean);
  Solver solver(std::move(system));
  std::optional<PriorSearch> search;
  if (given.learns_prior && !given.by_feature) search.emplace(solver, scale);
  Posterior posterior = fit_target(solver, search ? &*search : nullptr, given, t);
  posterior.log_evidence += 0.5 * std::log(row.weight);  // a precision, and not a frequency
  posterior.intercept_prior = given.intercept_prior;
  posterior.scaling = moments.scaling;
  return posterior;
}

// At a peak of the evidence, σ² = RSS / (N - γ - γ₀), where γ₀ = 1 - Var(b) / v. A fit that counts
// the prior's row in RSS ends there too if it is told of N - γ₀ + (b - m)² / v rows.
Posterior fit_with_intercept_prior(const Moments& moments, const Vector& scale, Assumptions given,
                                   Index t, double noise) {
  constexpr int kMostRounds = 500;  // it takes about five, unless the data contradicts the prior
  constexpr double kAgreed = 1e-11;
  const double mean = given.intercept_prior[0], variance = given.intercept_prior[1];
  const auto surprise = [&](const Posterior& p) { return square(p.intercept - mean) / variance; };
  double count = moments.count(), dof = kInfinity, noise_error = 0;
  for (int round = 0; round < kMostRounds && !given.noise; ++round) {
    const Posterior trial = fit_with_prior_row(moments, scale, given, t, noise, count);
    const double decided = 1 - std::min(square(trial.parameter_deviations()[0]) / variance, 1.0);
    const double next = moments.count() - decided + surprise(trial);
    const double move = std::abs(trial.prior.noise / noise - 1) + std::abs(next / count - 1);
    dof = trial.dof - count + moments.count() - decided;
    noise = trial.prior.noise;
    count = next;
    noise_error = trial.accuracy.noise;
    if (!(move > std::max(kAgreed, noise_error))) break;
  }
  const bool learns_noise = !given.noise;
  given.noise = given.noise.value_or(noise);
  Posterior posterior = fit_with_prior_row(moments, scale, given, t, *given.noise, moments.count());
  const double of_prior = *given.noise * surprise(posterior);
  posterior.accuracy.noise = noise_error;
  posterior.rss = std::max(posterior.rss - of_prior, kEpsilon * posterior.rss);
  if (learns_noise) posterior.learn_noise_with(dof);
  return posterior;
}

}  // namespace

Assumptions Assumptions::behind(const Posterior& posterior) {
  return {posterior.prior, false,
          posterior.learns_noise ? std::nullopt : std::optional(posterior.prior.noise),
          posterior.constant, posterior.intercept_prior};
}

std::vector<Posterior> fit_bayesian(const Moments& moments, bool fit_intercept,
                                    const std::vector<Assumptions>& assumed,
                                    const Indices& unscaled) {
  if (length(assumed) != moments.targets) refuse("there must be one prior for each target");
  if (moments.features == 0) refuse("these moments have no features, and this fit needs one");
  System shifted(moments, fit_intercept);
  shifted.require_resolved_targets();
  for (Index t = 0; t < moments.targets; ++t) {
    if (assumed[t].prior.size() != moments.features)
      refuse("the prior does not match the features");
    shifted.subtract_fit(t, assumed[t].prior.mean);
  }
  Solver solver(std::move(shifted));
  const System& system = solver.system();

  const Indices constant = system.constant_features(unscaled);
  Vector scale;
  std::optional<PriorSearch> search;
  std::vector<Posterior> posteriors;
  for (Index t = 0; t < moments.targets; ++t) {
    const Assumptions& given = assumed[t];
    const bool is_isotropic = given.learns_prior && !given.by_feature;
    if (is_isotropic && !search) {
      scale = system.standard_norms(unscaled);
      search.emplace(solver, scale);
    }
    Posterior posterior = fit_target(solver, search ? &*search : nullptr, given, t);
    if (given.intercept_prior.size() == 2 && fit_intercept)
      posterior = fit_with_intercept_prior(moments, scale, given, t, posterior.prior.noise);
    for (const Index j : constant) {
      if (is_isotropic || std::binary_search(given.constant.begin(), given.constant.end(), j))
        posterior.constant.push_back(j);
    }
    posteriors.push_back(std::move(posterior));
  }
  return posteriors;
}

}  // namespace bayeslin
