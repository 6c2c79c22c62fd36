#include "reflections.hpp"

#include "linalg.hpp"
#include "parallel.hpp"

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

// By halves, so that nearly all the work is in matrix products.
Reflections triangularise(MatrixSpan panel) {
  const Index rows = panel.rows(), width = panel.cols();
  Reflections all{Matrix::Zero(rows, width), Matrix::Zero(width, width)};
  if (width == 1) {
    const double length = column_norms(panel)[0], top = panel(0, 0);
    if (length < 1e-300) return all;
    const double result = top > 0 ? -length : length;
    all.v = panel / (top - result);
    all.v(0, 0) = 1;
    all.t(0, 0) = (result - top) / result;
    panel.setZero();
    panel(0, 0) = result;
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

}  // namespace bayeslin
