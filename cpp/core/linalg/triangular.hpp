// The Cholesky factor, and what is done with an upper-triangular R.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Replaces a symmetric matrix A, read from its upper triangle, by R with RᵀR = A. Returns false,
// and leaves rubbish, if it is not positive definite.
//
// Panel by panel: R₁₁ is the factor of A₁₁, R₁₂ = R₁₁⁻ᵀA₁₂, and the rest is the factor of
// A₂₂ - R₁₂ᵀR₁₂ (Golub and Van Loan, Matrix Computations, section 4.2). Threads share the last two.
bool cholesky(Matrix& matrix);

Matrix solve_upper(const MatrixView& root, Matrix right);             // R⁻¹ right
Matrix solve_upper_transposed(const MatrixView& root, Matrix right);  // R⁻ᵀ right
Matrix invert_upper(const MatrixView& root);

// Returns an estimate of ‖(R diag(1 / scale))⁻¹‖₂, from below and usually within a factor of two.
double inverse_norm(const Matrix& root, const Vector& scale);

}  // namespace bayeslin
