// The evidence of a model without group terms, whose solver is one dense factorisation.
#pragma once

#include "core/terms/priors.hpp"

namespace bayeslin::evidence {

struct LearnedPrior {
  Prior prior;                      // at the noise that was given or found
  std::optional<double> effective;  // the number of coefficients, if the search knows it
  bool fixes_noise;                 // otherwise the noise comes from the residuals
};

// The least share of a plain numeric feature's squares that the ones before it do not explain.
// Below kNearlyDependent the evidence may have several peaks, and below kUnresolved plain moments
// cannot tell whether the data says anything in that direction.
inline constexpr double kNearlyDependent = 1e-3, kUnresolved = 1e-6;
double weakest_direction(const System& system, const Priors& priors);

// Learns whatever `priors` leaves open. The fit of the prior's mean must have been subtracted from
// the solver's system.
LearnedPrior learn_dense(Solver& solver, Index target, const Priors& priors);

// ln p(y), with the intercept integrated out under a flat prior of density 1.
double log_evidence(const System& system, const Prior& prior, const Solution& solution);

}  // namespace bayeslin::evidence
