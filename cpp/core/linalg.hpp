// Dense linear algebra on Eigen, compiled once. Long jobs are cut into pieces that depend on the
// shapes alone, so that they share threads, answer interrupts and give the same bits every time.
#pragma once

#include "types.hpp"

namespace bayeslin {

Matrix product(const MatrixView& a, const MatrixView& b);             // a b
Matrix transposed_product(const MatrixView& a, const MatrixView& b);  // aᵀb
Matrix gram(const MatrixView& a);                                     // aᵀa
Matrix row_gram(const MatrixView& a);                                 // aaᵀ

// out -= a b, on one thread.
void subtract_product(const MatrixView& a, const MatrixView& b, MatrixSpan out);

// out -= term(first) + ... + term(last - 1). Four at a time, so that `out` is written less often.
template <class Out, class Term>
void subtract_terms(Out&& out, Index first, Index last, Term term) {
  for (; first + 4 <= last; first += 4) {
    out -= (term(first) + term(first + 1)) + (term(first + 2) + term(first + 3));
  }
  for (; first < last; ++first) out -= term(first);
}

void copy_upper_to_lower(Matrix& matrix);
Vector column_norms(const MatrixView& matrix);  // safe from overflow and underflow

// Replaces a symmetric matrix, read from its upper triangle, by R with RᵀR equal to it. Returns
// false, and leaves rubbish, if it is not positive definite.
bool cholesky(Matrix& matrix);

// For an upper-triangular R.
Matrix solve_upper(const MatrixView& root, Matrix right);             // R⁻¹ right
Matrix solve_upper_transposed(const MatrixView& root, Matrix right);  // R⁻ᵀ right
Matrix invert_upper(const MatrixView& root);

// An estimate of ‖(R diag(1 / scale))⁻¹‖₂, from below and usually within a factor of two.
double inverse_norm(const Matrix& root, const Vector& scale);

// tall = basis root, with orthonormal columns in `basis`. Rows may differ wildly in size.
struct ThinQr {
  Matrix basis, root;
};
ThinQr thin_qr(const Matrix& tall);

struct Spectrum {
  Vector values;
  Matrix vectors;
};
Spectrum symmetric_spectrum(const Matrix& matrix);

// The spectrum of RᵀR by one-sided Jacobi rotations: slower, but small eigenvalues keep their
// digits however the columns of R are scaled.
Spectrum graded_spectrum(Matrix root);

}  // namespace bayeslin
