// Ridge on sparse rows with many columns, in time and memory that are linear in the non-zeros.
//
// Conjugate gradients solve A w = b, with A = ZᵀZ + αI and Z the centred rows. Z is never formed: a
// product with A is one pass over X, and a correction for the mean. No eigenvalue of A is below α,
// so a residual r leaves w wrong by at most ‖r‖ / α, and the iteration goes on until that is small.
// What is left is rounding, which grows with the condition number, as in a direct solve. The
// directions p measure that too, since Σ ppᵀ / pᵀAp is A⁻¹ on their span (Hestenes and Stiefel,
// "Methods of conjugate gradients for solving linear systems", 1952).
#pragma once

#include "core/models/ridge/ridge.hpp"
#include "core/moments/profile.hpp"

namespace bayeslin {

// X must be the whole of a matrix that is sparse by rows. Returns nothing if the iteration would
// lose digits. If moments are affordable, it also gives up once they would have been quicker.
std::optional<std::pair<RidgeFit, Profile>> iterate_ridge(const Data& data, bool fit_intercept,
                                                          const Vector& alphas,
                                                          bool affords_moments);

}  // namespace bayeslin
