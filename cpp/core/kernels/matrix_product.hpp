// The product of two matrices, on one thread.
//
// Pieces of both are copied into the order in which a register tile reads them, and sized for the
// caches (Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", 2008).
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// A borrowed matrix, or its transpose. One of the strides is 1.
struct Operand {
  const double* data;
  Index rows, columns, row_stride, column_stride;

  static Operand of(const MatrixView& matrix) {
    return {matrix.data(), matrix.rows(), matrix.cols(), 1, matrix.outerStride()};
  }
  Operand transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  const double* at(Index i, Index j) const { return data + i * row_stride + j * column_stride; }
  Operand part(Index i, Index j, Index height, Index width) const {
    return {at(i, j), height, width, row_stride, column_stride};
  }
};

// out += factor a b. `out` is column-major, and may not overlap a or b.
void multiply_add(double factor, const Operand& a, const Operand& b, double* out, Index out_stride);

}  // namespace bayeslin
