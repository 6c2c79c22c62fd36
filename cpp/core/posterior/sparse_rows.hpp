// Means and leverages of rows that are sparse, without centring them, which would fill them in.
#pragma once

#include "core/data/sparse.hpp"
#include "core/posterior/linear_function.hpp"
#include "core/solve/precision.hpp"

namespace bayeslin {

// Writes the function's values, at O(non-zeros) a row. `x` may be stored by columns only if the
// mean is zero.
void predict_sparse(const Sparse& x, const LinearFunction& function, Output means);

// Writes finish(h) for each row, at O(non-zeros × d). `x` must be stored by rows, and the precision
// may not have the Subspace form.
void sparse_leverages(const Sparse& x, const Precision& precision, const Centre& mean, double base,
                      const Finish& finish, Output out);

}  // namespace bayeslin
