#include "least_squares.hpp"

#include "bayesian.hpp"
#include "refinement.hpp"

namespace bayeslin {
namespace {

// Whether plain arithmetic has lost more than about two digits of the fit or of its residuals.
bool has_lost_digits(const System& system, const Solution& solution, const Posterior& posterior,
                     Index t) {
  const double terms = posterior.mean.origin.cwiseAbs().dot(posterior.coef.cwiseAbs());
  const double size = std::abs(posterior.intercept) + system.y_norms[t] / std::sqrt(system.weight);
  return system.factored || solution.error > 300 * kEpsilon || solution.noise_error[t] > 1e-11 ||
         terms > 300 * size;
}

}  // namespace

LeastSquaresFit fit_least_squares(const Moments& moments, bool fit_intercept, const Data* data) {
  Solver solver(System(moments, fit_intercept));
  const System& system = solver.system();
  system.require_resolved_targets();
  const Prior flat = Prior::isotropic(system.features(), 0);
  const Solution solution = solver.solve(flat, 0, system.targets());
  LeastSquaresFit fit;
  fit.wants_precise = !moments.precise && solution.error > 1e-11;
  const bool can_refine = data && !fit.wants_precise && !system.is_wide();
  const bool is_cheap = data && data->rows() * (system.features() + 1) <= 200'000;
  for (Index t = 0; t < system.targets(); ++t) {
    Posterior posterior = Posterior::from_solution(system, t, solution, t, flat);
    posterior.accuracy.noise = solution.noise_error[t];
    if (can_refine && (is_cheap || has_lost_digits(system, solution, posterior, t))) {
      refine(*data, t, posterior);
    }
    estimate_noise(posterior, system, t, double(solution.precision->rank()));
    if (!(posterior.dof > 0)) posterior.accuracy.noise = 0;
    fit.posteriors.push_back(std::move(posterior));
  }
  return fit;
}

double log_likelihood(const Posterior& posterior) {
  return -0.5 * posterior.weight *
         (kLogTwoPi + 1 + std::log(posterior.rss) - std::log(posterior.weight));
}

}  // namespace bayeslin
