// Eigenvalues and eigenvectors of symmetric matrices.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct Spectrum {
  Vector values;
  Matrix vectors;
};

// Returns the eigenvalues in increasing order. Each is accurate to the rounding error of the
// largest.
Spectrum symmetric_spectrum(const Matrix& matrix);

// Returns the spectrum of RᵀR, in any order, given R's condition number. Each value is right to
// about ten digits.
//
// If R is ill-conditioned, pairs of R's columns are rotated until all are orthogonal: their squared
// norms are then the values, and the product of the rotations holds the vectors. It is slower, but
// small values keep their digits however the columns are scaled (Demmel and Veselić, "Jacobi's
// method is more accurate than QR", 1992).
Spectrum spectrum_of_gram(const Matrix& root, double condition);

}  // namespace bayeslin
