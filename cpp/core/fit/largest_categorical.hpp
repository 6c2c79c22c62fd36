// Learning the priors of a dense model whose features are mostly the levels of one categorical.
//
// Those levels, with their own variance, are a group term. So the solver for one factor gives the
// same criterion as the dense one, in time that is linear in the levels and not cubic.
#pragma once

#include "core/evidence/dense.hpp"

namespace bayeslin {

// As evidence::learn_dense, or nothing if the model does not have that form.
std::optional<evidence::LearnedPrior> learn_by_largest_categorical(const System& system,
                                                                   Index target,
                                                                   const Priors& priors);

}  // namespace bayeslin
