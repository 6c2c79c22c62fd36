// Iterative refinement of a least-squares fit, with residuals in double-double.
#pragma once

#include "posterior.hpp"

namespace bayeslin {

// Improves the coefficients, the intercept and the RSS of a flat-prior posterior towards the exact
// solution for the rows as they are stored, and records the accuracy reached. Leaves the posterior
// as it was if the corrections do not shrink.
void refine(const Data& data, Index target, Posterior& posterior);

}  // namespace bayeslin
