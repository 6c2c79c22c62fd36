// Splines beside groups: each curve's smoothness is one more variance of the restricted likelihood.
//
// A penalty P on a coefficient is a row of no group, which is √P in that column and zero elsewhere.
// REML on the rows and those, less Σ ln P, is exactly REML with the bends as random effects. Given
// the groups' variances, what the rows say of the bends is a least-squares problem, whose best
// penalties inference/smoothness.hpp finds. The two searches take turns until they agree.
#pragma once

#include "core/inference/smoothness.hpp"
#include "core/models/hierarchical/fit.hpp"

namespace bayeslin::hierarchical {

Fit fit_with_curves(const Reduced& reduced, const std::vector<Factor>& factors,
                    const Options& options, Index most_steps, const Curves& curves);

}  // namespace bayeslin::hierarchical
