// The reduction of a symmetric matrix to a tridiagonal one with the same eigenvalues.
#pragma once

#include "types.hpp"

namespace bayeslin {

// off[j] joins j to j + 1, and the last is zero.
struct Tridiagonal {
  Vector main, off;
};

// Returns QᵀAQ for an orthogonal Q that is never formed, and replaces `right` by Qᵀ right. Both
// triangles of A must be filled, and its entries should be of the order of 1.
Tridiagonal tridiagonalise(Matrix matrix, Matrix& right);

}  // namespace bayeslin
