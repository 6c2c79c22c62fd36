// Bayesian linear regression from moments.
//
// With w ~ N(w₀, Λ₀⁻¹) and noise σ², the posterior of w is Gaussian. Its precision is A / σ² with
// A = σ²Λ₀ + XᵀX, and its mean is w₀ + A⁻¹Xᵀ(y - Xw₀): a ridge fit (Bishop, Pattern Recognition and
// Machine Learning, section 3.3). inference/evidence.hpp learns what is not given.
//
// A prior b ~ N(m, v) is one more row, x = 0 and y = m, of weight σ² / v. If σ² is learned, that
// weight moves with it, and the two are brought to agree by iteration.
#pragma once

#include "core/inference/smoothness.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin {

// What is assumed of one target before the data.
struct Assumptions {
  Prior prior;
  bool learns_prior = false;    // then only the prior's mean counts
  std::optional<double> noise;  // learned if absent
  Indices constant = {};        // as in Posterior
  Vector intercept_prior = {};  // as in Posterior
  Curves curves = {};       // their smoothness is learned, whatever the prior of the other features
  bool by_feature = false;  // a learned prior has a precision for each feature

  // Those behind a posterior: its prior stays as it is, and learned noise goes on learning.
  static Assumptions behind(const Posterior& posterior);
};

// One posterior for each target. A learned prior leaves the features in `unscaled` as they are.
std::vector<Posterior> fit_bayesian(const Moments& moments, bool fit_intercept,
                                    const std::vector<Assumptions>& assumed,
                                    const Indices& unscaled);

}  // namespace bayeslin
