// Bayesian linear regression from moments.
#pragma once

#include "posterior.hpp"

namespace bayeslin {

// What is believed about one target before the data.
struct Belief {
  Prior prior;
  bool learns_prior = false;    // then only the prior's mean counts
  std::optional<double> noise;  // learned if absent

  // The belief behind a posterior: its prior stays as it is, and learned noise goes on learning.
  static Belief behind(const Posterior& posterior);
};

// One posterior for each target. A learned prior leaves the features in `unscaled` as they are.
std::vector<Posterior> fit_bayesian(const Moments& moments, bool fit_intercept,
                                    const std::vector<Belief>& beliefs, const Indices& unscaled);

// Sets the noise of a posterior from its residuals and its degrees of freedom.
void estimate_noise(Posterior& posterior, const System& system, Index target, double effective);

}  // namespace bayeslin
