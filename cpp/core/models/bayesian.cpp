#include "core/models/bayesian.hpp"

#include "core/inference/evidence.hpp"

namespace bayeslin {

Assumptions Assumptions::behind(const Posterior& posterior) {
  if (posterior.learns_noise) return {posterior.prior, false, std::nullopt, posterior.constant};
  return {posterior.prior, false, posterior.prior.noise, posterior.constant};
}

std::vector<Posterior> fit_bayesian(const Moments& moments, bool fit_intercept,
                                    const std::vector<Assumptions>& assumed,
                                    const Indices& unscaled) {
  if (length(assumed) != moments.targets) refuse("there must be one prior for each target");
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
  std::optional<PriorSearch> search;
  std::vector<Posterior> posteriors;
  for (Index t = 0; t < moments.targets; ++t) {
    const Assumptions& given = assumed[t];
    Prior prior = given.prior;
    std::optional<double> effective;
    bool has_noise = true;
    if (given.learns_prior) {
      if (!search) search.emplace(solver, unscaled);
      PriorSearch::Result found = search->run(t, given.noise);
      prior = std::move(found.prior);
      prior.mean = given.prior.mean;
      effective = found.effective;
      has_noise = found.fixes_noise;
    } else if (given.noise || prior.rank() > 0) {
      prior = prior.at_noise(given.noise ? *given.noise : search_noise(solver, prior, t));
    } else {
      has_noise = false;
    }

    const Solution solution = solver.solve(prior, t, 1);
    Posterior posterior = Posterior::from_solution(system, t, solution, 0, std::move(prior));
    if (!given.noise) {
      if (!effective) effective = solution.precision->effective_coefficients(posterior.prior);
      has_noise ? posterior.learn_noise_with(system.free_weight() - *effective)
                : posterior.estimate_noise(system, t, *effective);
      if (posterior.dof > 0) posterior.accuracy.noise = solution.noise_error[0];
    }
    posterior.log_evidence = log_evidence(system, posterior.prior, solution, 0);
    for (const Index j : constant) {
      if (given.learns_prior || std::binary_search(given.constant.begin(), given.constant.end(), j))
        posterior.constant.push_back(j);
    }
    posteriors.push_back(std::move(posterior));
  }
  return posteriors;
}

}  // namespace bayeslin
