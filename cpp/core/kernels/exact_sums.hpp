// Loops over runs of numbers held as high[i] + low[i] (see double_double.hpp).
#pragma once

#include "core/kernels/double_double.hpp"

namespace bayeslin {

// Σ x[i] (high[i] + low[i]). All three are padded with zeros to the end of a cache line.
TwoDoubles exact_dot(const double* x, const double* high, const double* low, Index count);

// (high[i], low[i]) += factor x[i]. The pairs are left unnormalised.
void add_exact_multiple(TwoDoubles factor, const double* x, Index count, double* high, double* low);

// Normalises each pair r, and replaces it by weights[i] r. Returns Σ weights[i] r².
double weigh_exactly(const double* weights, Index count, double* high, double* low);

}  // namespace bayeslin
