// The pieces of piecewise linear functions, over runs of doubles as in vectors.hpp.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// out[i] += factor |a[i]|.
void add_magnitudes(double factor, const double* a, Index count, double* out);

// out[i] grows by 0 up to a[i] = from, by `rise` from a[i] = to on, and linearly in between.
void add_ramp(double from, double to, double rise, const double* a, Index count, double* out);

// out[i] grows by 1 where a[i] is above the edge.
void add_steps(double edge, const double* a, Index count, double* out);

}  // namespace bayeslin
