// Products of centred columns with a few vectors, straight from row-major doubles.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// out(j, c) += Σ r(i, c) (x[i stride + j] - origin[j]), over the rows i of r.
void add_row_products(const double* x, Index stride, const Matrix& r, const double* origin,
                      MatrixSpan out);

// out[i] = Σ (x[i stride + j] - origin[j]) coef[j], for `rows` rows.
void row_dots(const double* x, Index stride, Index rows, const Vector& origin, const double* coef,
              double* out);

}  // namespace bayeslin
