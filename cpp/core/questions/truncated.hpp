// Draws from a Gaussian or a Student-t that is cut off by linear inequalities.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Returns draws of a standard multivariate t, as columns, given that margins + normals · u ≥ 0.
// `normals` is square, and `edges` is its inverse. The same arguments give the same draws.
//
// It is Gibbs sampling along two sets of lines. The edges of the region let it leave a corner, and
// the axes of the distribution's own covariance let it cross a long and narrow region. The chain
// starts at the mode, and each step is an exact draw, however far in the tail the region lies.
Matrix truncated_draws(const Vector& margins, const Matrix& normals, const Matrix& edges,
                       double dof, Index count);

// Returns `size` more entries of a standard t, for each column of those that are known. They come
// in opposite pairs.
Matrix further_draws(const Matrix& known, Index size, double dof);

// Returns the x that a standard normal exceeds with this chance.
double normal_exceeded(double chance);

}  // namespace bayeslin
