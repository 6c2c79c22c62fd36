#include "core/linalg/triangular.hpp"

#include "core/kernels/substitution.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

void solve_in_place(const MatrixView& root, MatrixSpan right, bool transposed) {
  const Operand upper = Operand::of(root);
  substitute(transposed ? upper.transposed() : upper, !transposed, right.data(),
             right.outerStride(), right.cols());
}

void solve_by_panels(const MatrixView& root, MatrixSpan right, bool transposed) {
  for_panels(right.cols(), volume(root.rows(), root.rows(), right.cols()),
             [&](Index j, Index n) { solve_in_place(root, right.middleCols(j, n), transposed); });
}

// The matrix is split into panels at two levels: wide ones for threads, and narrow ones for
// vectors.
bool factor_by_panels(MatrixSpan a) {
  constexpr Index kNarrowPanel = 24;
  const Index size = a.cols();
  if (size <= kNarrowPanel) {
    for (Index j = 0; j < size; ++j) {
      double* const column = a.col(j).data();
      substitute(Operand::of(a).part(0, 0, j, j).transposed(), false, column, 0, 1);
      const double pivot = column[j] - squared_norm(column, j);
      if (!(pivot > 0)) return false;
      column[j] = std::sqrt(pivot);
    }
    return true;
  }
  const Index panel = size > kPanelColumns ? kPanelColumns : kNarrowPanel;
  for (Index j = 0; j < size; j += panel) {
    const Index width = std::min(panel, size - j), rest = size - j - width;
    if (!factor_by_panels(a.block(j, j, width, width))) return false;
    auto right = a.block(j, j + width, width, rest);
    solve_by_panels(a.block(j, j, width, width), right, true);
    add_gram(-1, right, a.bottomRightCorner(rest, rest));
  }
  return true;
}

}  // namespace

bool cholesky(Matrix& matrix) {
  if (!factor_by_panels(matrix)) return false;
  matrix.triangularView<Eigen::StrictlyLower>().setZero();
  return true;
}

Matrix solve_upper(const MatrixView& root, Matrix right) {
  solve_by_panels(root, right, false);
  return right;
}

Matrix solve_upper_transposed(const MatrixView& root, Matrix right) {
  solve_by_panels(root, right, true);
  return right;
}

Matrix invert_upper(const MatrixView& root) {
  const Index size = root.cols();
  Matrix inverse = Matrix::Identity(size, size);
  for_panels(size, volume(size, size, size) / 3, [&](Index j, Index n) {
    solve_in_place(root.topLeftCorner(j + n, j + n), inverse.block(0, j, j + n, n), false);
  });
  return inverse;
}

double inverse_norm(const Matrix& root, const Vector& scale) {
  constexpr double kGoldenRatio = 0.618033988749895;  // its multiples fall evenly between 0 and 1
  constexpr double kSingular = 1e100;                 // a further round could overflow
  const Index size = root.cols();
  if (size == 0) return 1;
  const double by_pivots = (scale.array() / root.diagonal().array()).maxCoeff();
  if (!std::isfinite(by_pivots) || !(root.diagonal().array() > 0).all()) return kInfinity;
  // Power iteration, from a start that no structure in the data is likely to be orthogonal to.
  Vector v(size);
  for (Index j = 0; j < size; ++j) v[j] = std::fmod(kGoldenRatio * square(j + 1.0), 1) - 0.45;
  double norm = 0;
  for (int round = 0; round < 2; ++round) {
    v = v.normalized().cwiseProduct(scale);
    solve_in_place(root, v, true);
    v.normalize();
    solve_in_place(root, v, false);
    v.array() *= scale.array();
    norm = v.norm();
    if (!(norm > 0 && norm < kSingular)) return kInfinity;
  }
  return std::max(norm, by_pivots);
}

}  // namespace bayeslin
