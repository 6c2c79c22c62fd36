#include "bayesian.hpp"

#include "evidence.hpp"

namespace bayeslin {
namespace {

void set_dof(Posterior& posterior, const System& system, double effective) {
  const double dof = system.free_weight() - effective;
  posterior.learns_noise = true;
  posterior.dof = std::abs(dof) > 1e-9 ? dof : 0;
}

}  // namespace

Belief Belief::behind(const Posterior& posterior) {
  if (posterior.learns_noise) return {posterior.prior, false, std::nullopt};
  return {posterior.prior, false, posterior.prior.noise};
}

void estimate_noise(Posterior& posterior, const System& system, Index target, double effective) {
  set_dof(posterior, system, effective);
  // With no degrees of freedom the noise is unknown. A stand-in on the scale of y keeps the prior
  // meaningful for later rows.
  const double spread = square(system.y_norms[target]) / system.weight;
  const double stand_in = spread > 0 ? spread : posterior.level != 0 ? square(posterior.level) : 1;
  posterior.prior.noise =
      std::clamp(posterior.dof > 0 ? posterior.rss / posterior.dof : stand_in, 1e-307, 1e307);
}

std::vector<Posterior> fit_bayesian(const Moments& moments, bool fit_intercept,
                                    const std::vector<Belief>& beliefs, const Indices& unscaled) {
  if (length(beliefs) != moments.targets) refuse("there must be one prior for each target");
  System shifted(moments, fit_intercept);
  shifted.require_resolved_targets();
  for (Index t = 0; t < moments.targets; ++t) {
    if (beliefs[t].prior.size() != moments.features)
      refuse("the prior does not match the features");
    shifted.subtract_fit(t, beliefs[t].prior.mean);
  }
  Solver solver(std::move(shifted));
  const System& system = solver.system();

  std::optional<PriorSearch> search;
  std::vector<Posterior> posteriors;
  for (Index t = 0; t < moments.targets; ++t) {
    const Belief& belief = beliefs[t];
    Prior prior = belief.prior;
    std::optional<double> effective;
    bool has_noise = true;
    if (belief.learns_prior) {
      if (!search) search.emplace(solver, unscaled);
      PriorSearch::Result found = search->run(t, belief.noise);
      prior = std::move(found.prior);
      prior.mean = belief.prior.mean;
      effective = found.effective;
      has_noise = found.fixes_noise;
    } else if (belief.noise || prior.rank() > 0) {
      prior = prior.at_noise(belief.noise ? *belief.noise : search_noise(solver, prior, t));
    } else {
      has_noise = false;
    }

    const Solution solution = solver.solve(prior, t, 1);
    Posterior posterior = Posterior::from_solution(system, t, solution, 0, std::move(prior));
    if (!belief.noise) {
      if (!effective) effective = solution.precision->effective_coefficients(posterior.prior);
      has_noise ? set_dof(posterior, system, *effective)
                : estimate_noise(posterior, system, t, *effective);
      if (posterior.dof > 0) posterior.accuracy.noise = solution.noise_error[0];
    }
    posterior.log_evidence = log_evidence(system, posterior.prior, solution, 0);
    posteriors.push_back(std::move(posterior));
  }
  return posteriors;
}

}  // namespace bayeslin
