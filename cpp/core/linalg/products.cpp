#include "core/linalg/products.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/matrix_product.hpp"
#include "core/kernels/reflection.hpp"

namespace bayeslin {
namespace {

Matrix product_of(const Operand& a, const Operand& b) {
  constexpr Index kBandRows = 2048;
  Matrix out = Matrix::Zero(a.rows, b.columns);
  const Index bands = ceil_divide(a.rows, kBandRows),
              panels = ceil_divide(b.columns, kPanelColumns);
  parallel_for(bands * panels, 2 * volume(a.rows, a.columns, b.columns), [&](Index task) {
    const Index i = task / panels * kBandRows, j = task % panels * kPanelColumns;
    multiply_add(1, a.part(i, 0, std::min(kBandRows, a.rows - i), a.columns),
                 b.part(0, j, b.rows, std::min(kPanelColumns, b.columns - j)), &out(i, j),
                 out.rows());
  });
  return out;
}

void add_gram_of(double factor, const Operand& a, MatrixSpan out) {
  for_panels(a.columns, volume(a.rows, a.columns, a.columns), [&](Index j, Index n) {
    multiply_add(factor, a.part(0, 0, a.rows, j + n).transposed(), a.part(0, j, a.rows, n),
                 &out(0, j), out.outerStride());
  });
}

}  // namespace

void for_panels(Index size, double flops, const std::function<void(Index, Index)>& task) {
  const Index panels = ceil_divide(size, kPanelColumns);
  parallel_for(panels, flops, [&](Index i) {
    const Index first = (panels - 1 - i) * kPanelColumns;
    task(first, std::min(kPanelColumns, size - first));
  });
}

Matrix product(const MatrixView& a, const MatrixView& b) {
  return product_of(Operand::of(a), Operand::of(b));
}

Matrix transposed_product(const MatrixView& a, const MatrixView& b) {
  return product_of(Operand::of(a).transposed(), Operand::of(b));
}

void subtract_product(const MatrixView& a, const MatrixView& b, MatrixSpan out) {
  multiply_add(-1, Operand::of(a), Operand::of(b), out.data(), out.outerStride());
}

void add_gram(double factor, const MatrixView& a, MatrixSpan out) {
  add_gram_of(factor, Operand::of(a), out);
}

Matrix gram(const MatrixView& a) {
  Matrix out = Matrix::Zero(a.cols(), a.cols());
  add_gram(1, a, out);
  copy_upper_to_lower(out);
  return out;
}

Matrix row_gram(const MatrixView& a) {
  // Threads share the columns, in runs that are long enough to repay a separate result matrix for
  // each.
  const Index size = a.rows(), step = std::max<Index>(1024, 4 * size);
  Matrix out = Matrix::Zero(size, size);
  const double flops = a.cols() > 2 * step ? volume(size, size, a.cols()) : 0;
  parallel_in_order(ceil_divide(a.cols(), step), flops, [&](Index i) {
    Matrix part = Matrix::Zero(size, size);
    add_gram_of(
        1, Operand::of(a).part(0, i * step, size, std::min(step, a.cols() - i * step)).transposed(),
        part);
    return [&out, part = std::move(part)] { out += part; };
  });
  copy_upper_to_lower(out);
  return out;
}

void copy_upper_to_lower(Matrix& matrix) {
  constexpr Index kTile = 16;
  const Index size = matrix.cols();
  for (Index first = 0; first < size; first += kTile) {
    for (Index i = first + 1; i < size; ++i) {
      for (Index j = first; j < std::min(i, first + kTile); ++j) matrix(i, j) = matrix(j, i);
    }
  }
}

Vector column_norms(const MatrixView& matrix) {
  Vector norms(matrix.cols());
  for (Index j = 0; j < matrix.cols(); ++j)
    norms[j] = safe_norm(matrix.col(j).data(), matrix.rows());
  return norms;
}

}  // namespace bayeslin
