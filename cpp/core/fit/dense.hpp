// The Gaussian fit of a dense block of features, under any priors.
//
// With w ~ N(w₀, Λ₀⁻¹) and noise σ², the posterior of w is Gaussian. Its precision is A / σ² with
// A = σ²Λ₀ + XᵀX, and its mean is w₀ + A⁻¹Xᵀ(y - Xw₀): a ridge fit (Bishop, Pattern Recognition and
// Machine Learning, section 3.3). A prior b ~ N(m, v) is one more row, x = 0 and y = m, of weight
// σ² / v. What the priors leave open is learned from the evidence first.
#pragma once

#include "core/inference/absorbed.hpp"
#include "core/terms/priors.hpp"

namespace bayeslin {

// One posterior for each target, each under its own priors.
std::vector<Posterior> fit_dense(System system, const std::vector<Priors>& priors);

// The same beside absorbed factors, as functions of X̃. A feature that the factors leave nothing of
// takes no part in a learned prior, so its error is infinite.
std::vector<Posterior> fit_within(const Absorbed& absorbed, const Moments& within,
                                  std::vector<Priors> priors);

}  // namespace bayeslin
