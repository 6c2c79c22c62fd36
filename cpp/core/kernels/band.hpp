// Narrowing a symmetric band matrix to a tridiagonal one, by chasing bulges down the band.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

inline constexpr int kBand = 24;  // diagonals below the main one

// off[j] is the entry (j, j + 1). The last entry of `off` is zero.
struct Tridiagonal {
  Vector main, off;
};

// Returns QᵀAQ, and replaces `right` by Qᵀ right. A is read from the band in the lower triangle.
Tridiagonal tridiagonalise_band(const Matrix& lower, Matrix& right);

}  // namespace bayeslin
