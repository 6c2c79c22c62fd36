// What is assumed of one target's coefficients and noise before the data.
#pragma once

#include <optional>

#include "core/posterior/posterior.hpp"

namespace bayeslin {

// The penalty λ Σ base w² on some features, whose strength λ is learned. A spline is one of these,
// because its basis makes its roughness a sum of squared coefficients. Several may share features.
struct LearnedPenalty {
  Indices features;
  Vector base;
};

struct Priors {
  // The prior of the plain features, which are those that no learned penalty covers.
  enum class Plain {
    stated,      // as in `stated`, where zero is a flat prior
    shared,      // one precision for all the standardised features is learned
    by_feature,  // a precision for each is learned
  };

  Prior stated;  // its mean holds for every feature, whatever the kind of prior
  Plain plain = Plain::stated;
  std::optional<double> noise;  // the variance, which is learned if absent
  std::vector<LearnedPenalty> learned = {};
  Vector intercept = {};  // the mean and the variance of its prior, or empty for a flat one

  Indices unscaled = {};  // a shared prior does not standardise these features: the indicators
  std::vector<LevelRange> categoricals = {};  // among them, those that have every level
  Indices flat = {};                          // these keep their stated prior beside a shared one
  Indices pinned = {};                        // some of those, which stay at their prior mean
  Indices constant = {};                      // as in Posterior
  bool limits_shrinkage = true;    // as shrinkage.hpp says. Otherwise the evidence alone decides
  double observations_in_row = 1;  // those limits count each trial of a binomial row, for example

  // A precision for each feature that is added to whatever is learned, or empty. It keeps a
  // family's coefficients finite where the rows would take them to infinity. The noise must be
  // stated.
  Vector least_precision = {};

  // Those behind a posterior: its prior stays as it is, and learned noise goes on learning.
  static Priors behind(const Posterior& posterior) {
    Priors priors{posterior.prior, Plain::stated, std::nullopt};
    if (!posterior.learns_noise) priors.noise = posterior.prior.noise;
    priors.intercept = posterior.intercept_prior;
    priors.constant = posterior.constant;
    return priors;
  }
};

}  // namespace bayeslin
