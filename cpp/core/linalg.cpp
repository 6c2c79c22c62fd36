#include "linalg.hpp"

#include <Eigen/Cholesky>

#include "parallel.hpp"

namespace bayeslin {
namespace {

constexpr Index kPanel = 96;

// Runs task(first, count) over panels of `size` columns, the widest work first.
template <class Task>
void for_panels(Index size, double flops, Task task) {
  const Index panels = ceil_divide(size, kPanel);
  parallel_for(panels, flops, [&](Index i) {
    const Index first = (panels - 1 - i) * kPanel;
    task(first, std::min(kPanel, size - first));
  });
}

double volume(Index a, Index b, Index c) { return double(a) * double(b) * double(c); }

void solve_in_place(const MatrixView& root, MatrixSpan right, bool transposed) {
  const auto upper = root.triangularView<Eigen::Upper>();
  if (root.size() == 0) return;
  if (right.cols() == 1) {
    transposed ? upper.transpose().solveInPlace(right.col(0)) : upper.solveInPlace(right.col(0));
  } else {
    transposed ? upper.transpose().solveInPlace(right) : upper.solveInPlace(right);
  }
}

void solve_by_panels(const MatrixView& root, MatrixSpan right, bool transposed) {
  for_panels(right.cols(), volume(root.rows(), root.rows(), right.cols()),
             [&](Index j, Index n) { solve_in_place(root, right.middleCols(j, n), transposed); });
}

// The upper triangle of out, and a little more, grows by sign aᵀa.
void add_gram(const MatrixView& a, double sign, MatrixSpan out) {
  for_panels(a.cols(), volume(a.rows(), a.cols(), a.cols()), [&](Index j, Index n) {
    out.block(0, j, j + n, n).noalias() +=
        sign * a.leftCols(j + n).transpose() * a.middleCols(j, n);
  });
}

}  // namespace

Matrix product(const MatrixView& a, const MatrixView& b) {
  constexpr Index kBand = 2048;
  Matrix out(a.rows(), b.cols());
  const Index bands = ceil_divide(a.rows(), kBand), panels = ceil_divide(b.cols(), kPanel);
  parallel_for(bands * panels, 2 * volume(a.rows(), a.cols(), b.cols()), [&](Index task) {
    const Index i = task / panels * kBand, rows = std::min(kBand, a.rows() - i);
    const Index j = task % panels * kPanel, columns = std::min(kPanel, b.cols() - j);
    out.block(i, j, rows, columns).noalias() = a.middleRows(i, rows) * b.middleCols(j, columns);
  });
  return out;
}

void subtract_product(const MatrixView& a, const MatrixView& b, MatrixSpan out) {
  out.noalias() -= a * b;
}

Matrix transposed_product(const MatrixView& a, const MatrixView& b) {
  Matrix out(a.cols(), b.cols());
  for_panels(b.cols(), 2 * volume(a.rows(), a.cols(), b.cols()), [&](Index j, Index n) {
    out.middleCols(j, n).noalias() = a.transpose() * b.middleCols(j, n);
  });
  return out;
}

Matrix gram(const MatrixView& a) {
  Matrix out = Matrix::Zero(a.cols(), a.cols());
  add_gram(a, 1, out);
  copy_upper_to_lower(out);
  return out;
}

Matrix row_gram(const MatrixView& a) {
  const Index step = std::max<Index>(1024, 4 * a.rows());
  Matrix out = Matrix::Zero(a.rows(), a.rows());
  const double flops = a.cols() > step ? volume(a.rows(), a.rows(), a.cols()) : 0;
  parallel_in_order(ceil_divide(a.cols(), step), flops, [&](Index i) {
    const Index first = i * step;
    return [&out, part = gram(
                      Matrix(a.middleCols(first, std::min(step, a.cols() - first)).transpose()))] {
      out += part;
    };
  });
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
  for (Index j = 0; j < matrix.cols(); ++j) {
    norms[j] = matrix.col(j).norm();
    if (norms[j] < 1e-140 || norms[j] > 1e140) norms[j] = matrix.col(j).stableNorm();
  }
  return norms;
}

bool cholesky(Matrix& matrix) {
  const Index size = matrix.cols();
  for (Index j = 0; j < size; j += kPanel) {
    const Index width = std::min(kPanel, size - j), rest = size - j - width;
    auto corner = matrix.block(j, j, width, width);
    const Eigen::LLT<Matrix> factor(corner.transpose());
    corner = factor.matrixU();
    // NaN passes Eigen's own test of the pivots.
    if (factor.info() != Eigen::Success || !(corner.diagonal().array() > 0).all()) return false;
    auto right = matrix.block(j, j + width, width, rest);
    solve_by_panels(corner, right, true);
    add_gram(right, -1, matrix.bottomRightCorner(rest, rest));
  }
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
  const Index size = root.cols();
  if (size == 0) return 1;
  const double by_pivots = (scale.array() / root.diagonal().array()).maxCoeff();
  if (!std::isfinite(by_pivots) || !(root.diagonal().array() > 0).all()) return kInfinity;
  // Power iteration, from a start that no structure in the data is likely to be orthogonal to.
  Vector v(size);
  for (Index j = 0; j < size; ++j) v[j] = std::fmod(0.618033988749895 * square(j + 1.0), 1) - 0.45;
  double norm = 0;
  for (int round = 0; round < 2; ++round) {
    v = v.normalized().cwiseProduct(scale);
    solve_in_place(root, v, true);
    v.normalize();
    solve_in_place(root, v, false);
    v.array() *= scale.array();
    norm = v.norm();
    if (!(norm > 0 && norm < 1e100)) return kInfinity;
  }
  return std::max(norm, by_pivots);
}

}  // namespace bayeslin
