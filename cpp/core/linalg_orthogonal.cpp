// The orthogonal decompositions of linalg.hpp. They are slow to compile, so they stand apart.
#include <Eigen/Eigenvalues>
#include <Eigen/Jacobi>
#include <memory>
#include <numeric>

#include "errors.hpp"
#include "linalg.hpp"
#include "parallel.hpp"
#include "reflections.hpp"

namespace bayeslin {
namespace {

constexpr Index kReflections = 32;

}  // namespace

ThinQr thin_qr(const Matrix& tall) {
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

Spectrum symmetric_spectrum(const Matrix& matrix) {
  if (matrix.size() == 0) return {};
  const auto found = std::make_shared<Eigen::SelfAdjointEigenSolver<Matrix>>();
  const auto decompose = [found, matrix] { found->compute(matrix); };
  matrix.cols() < 300 ? decompose() : run_abandonable(decompose);
  if (found->info() != Eigen::Success) refuse("the eigenvalues of a matrix did not converge");
  return {found->eigenvalues(), found->eigenvectors()};
}

Spectrum graded_spectrum(Matrix root) {
  const Index size = root.cols();
  Matrix vectors = Matrix::Identity(size, size);
  Vector norms = column_norms(root);
  const double tolerance = kEpsilon * std::sqrt(double(size));
  bool rotated = true;
  for (int sweep = 0; sweep < 60 && rotated; ++sweep) {
    rotated = false;
    for (Index i = 0; i < size; ++i) {
      poll_interrupt();
      for (Index j = i + 1; j < size; ++j) {
        const double inner = root.col(i).dot(root.col(j));
        if (std::abs(inner) <= tolerance * norms[i] * norms[j]) continue;
        const double cotangent = (square(norms[j]) - square(norms[i])) / (2 * inner);
        const double tangent =
            std::copysign(1.0, cotangent) / (std::abs(cotangent) + std::hypot(1.0, cotangent));
        const double cosine = 1 / std::hypot(1.0, tangent);
        const Eigen::JacobiRotation<double> rotation(cosine, cosine * tangent);
        root.applyOnTheRight(i, j, rotation);
        vectors.applyOnTheRight(i, j, rotation);
        norms[i] = root.col(i).norm();
        norms[j] = root.col(j).norm();
        rotated = true;
      }
    }
  }
  return {norms.cwiseAbs2(), std::move(vectors)};
}

}  // namespace bayeslin
