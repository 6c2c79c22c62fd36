// The two loops that turn leverages and fitted values into leave-one-out errors.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Replaces each leverage h by roots[i] / (1 - left_out[i] h). Returns false if some h is so near 1
// that nothing but rounding is left.
bool inflate_for_leaving_out(const double* left_out, const double* roots, Index count,
                             double* leverages);

// Σ (scales[i] (a[i] - b[i]))².
double scaled_squared_distance(const double* a, const double* b, const double* scales, Index count);

}  // namespace bayeslin
