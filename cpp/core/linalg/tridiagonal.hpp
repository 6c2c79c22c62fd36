// The reduction of a symmetric matrix to a tridiagonal one with the same eigenvalues.
//
// Reflecting one column at a time would sweep the whole matrix for each, at the speed of memory. So
// matrix products, which share threads, first narrow it to a band at O(d³), and only the band is
// then taken a column at a time, at O(d²) (Bischof, Lang and Sun, "A framework for symmetric band
// reduction", 2000).
#pragma once

#include "core/kernels/band.hpp"

namespace bayeslin {

// Returns QᵀAQ for an orthogonal Q that is never formed, and replaces `right` by Qᵀ right. Both
// triangles of A must be filled, and its entries should be of the order of 1.
Tridiagonal tridiagonalise(Matrix matrix, Matrix& right);

}  // namespace bayeslin
