#include "core/linalg/qr.hpp"

#include <numeric>

#include "core/base/parallel.hpp"
#include "core/kernels/reflection.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

void Reflections::apply(MatrixSpan target, bool transposed) const {
  constexpr Index kColumns = 32;
  const double flops = 4.0 * double(target.size()) * double(v.cols());
  parallel_for(ceil_divide(target.cols(), kColumns), flops, [&](Index task) {
    const Index j = task * kColumns;
    auto part = target.middleCols(j, std::min(kColumns, target.cols() - j));
    const Matrix inner = transposed_product(v, part);
    subtract_product(v, transposed ? transposed_product(t, inner) : product(t, inner), part);
  });
}

Reflections triangularise(MatrixSpan panel) {
  const Index rows = panel.rows(), width = panel.cols();
  Reflections all{Matrix::Zero(rows, width), Matrix::Zero(width, width)};
  if (width == 1) {
    all.v = panel;
    const Reflection one = Reflection::make(panel(0, 0), all.v.data() + 1, rows - 1);
    all.v(0, 0) = 1;
    all.t(0, 0) = one.tau;
    panel.setZero();
    panel(0, 0) = one.result;
    return all;
  }
  const Index half = width / 2, rest = width - half;
  const Reflections left = triangularise(panel.leftCols(half));
  left.apply(panel.rightCols(rest), true);
  const Reflections right = triangularise(panel.bottomRightCorner(rows - half, rest));
  all.v.leftCols(half) = left.v;
  all.v.bottomRightCorner(rows - half, rest) = right.v;
  all.t.topLeftCorner(half, half) = left.t;
  all.t.bottomRightCorner(rest, rest) = right.t;
  const Matrix overlap = transposed_product(left.v.bottomRows(rows - half), right.v);
  all.t.topRightCorner(half, rest) = -product(product(left.t, overlap), right.t);
  return all;
}

ThinQr thin_qr(const Matrix& tall) {
  constexpr Index kReflections = 32;  // in a run
  const Index rows = tall.rows(), columns = tall.cols();
  if (columns == 0) return {Matrix(rows, 0), Matrix(0, 0)};
  // With the largest rows on top, Householder's errors stay small relative to each row.
  Vector sizes = Vector::Zero(rows);
  for (Index j = 0; j < columns; ++j) sizes = sizes.cwiseMax(tall.col(j).cwiseAbs());
  Indices order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return sizes[a] > sizes[b]; });
  Matrix work(rows, columns);
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) work(i, j) = tall(order[i], j);
  }

  std::vector<Reflections> runs;
  for (Index j = 0; j < columns; j += kReflections) {
    const Index width = std::min(kReflections, columns - j);
    runs.push_back(triangularise(work.block(j, j, rows - j, width)));
    runs.back().apply(work.bottomRightCorner(rows - j, columns - j - width), true);
  }
  Matrix root = work.topRows(columns);
  work.setIdentity();
  for (; !runs.empty(); runs.pop_back()) {
    const Index j = (length(runs) - 1) * kReflections;
    runs.back().apply(work.bottomRightCorner(rows - j, columns - j), false);
  }
  for (Index j = 0; j < columns; ++j) {
    sizes = work.col(j);
    for (Index i = 0; i < rows; ++i) work(order[i], j) = sizes[i];
  }
  return {std::move(work), std::move(root)};
}

}  // namespace bayeslin
