// A view of a matrix as Rows, in which each column of the matrix is one row.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

inline Rows rows_of_columns(const MatrixView& matrix, const char* name = "X") {
  Rows rows(name, matrix.cols());
  rows.append({reinterpret_cast<const char*>(matrix.data()), Dtype::f64, 8 * matrix.outerStride(),
               8, matrix.rows()});
  return rows;
}

}  // namespace bayeslin
