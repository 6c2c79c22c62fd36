#include "core/linalg/spectrum.hpp"

#include <Eigen/Eigenvalues>
#include <memory>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Spectrum symmetric_spectrum(const Matrix& matrix) {
  // A matrix up to this size is done too soon to need a check for Ctrl-C.
  constexpr Index kQuickSize = 300;
  if (matrix.size() == 0) return {};
  const auto found = std::make_shared<Eigen::SelfAdjointEigenSolver<Matrix>>();
  const auto decompose = [found, matrix] { found->compute(matrix); };
  matrix.cols() < kQuickSize ? decompose() : run_abandonable(decompose);
  if (found->info() != Eigen::Success) refuse("the eigenvalues of a matrix did not converge");
  return {found->eigenvalues(), found->eigenvectors()};
}

namespace {

// Rotates until the cosine between any two columns of `root` is within `tolerance`.
Spectrum orthogonalise(Matrix root, Matrix vectors, double tolerance) {
  constexpr int kMostSweeps = 60;  // it converges quadratically, in ten or so
  const Index size = root.cols();
  Vector norms = column_norms(root);
  bool rotated = true;
  for (int sweep = 0; sweep < kMostSweeps && rotated; ++sweep) {
    rotated = false;
    for (Index i = 0; i < size; ++i) {
      poll_interrupt();
      for (Index j = i + 1; j < size; ++j) {
        const double inner = dot(&root(0, i), &root(0, j), size);
        if (std::abs(inner) <= tolerance * norms[i] * norms[j]) continue;
        const double cotangent = (square(norms[j]) - square(norms[i])) / (2 * inner);
        const double tangent =
            std::copysign(1.0, cotangent) / (std::abs(cotangent) + std::hypot(1.0, cotangent));
        const double cosine = 1 / std::hypot(1.0, tangent);
        for (Matrix* each : {&root, &vectors}) {
          double* const column = each->col(i).data();
          rotate(cosine, -cosine * tangent, column, size, column, each->col(j).data());
        }
        for (const Index k : {i, j}) norms[k] = std::sqrt(squared_norm(&root(0, k), size));
        rotated = true;
      }
    }
  }
  return {norms.cwiseAbs2(), std::move(vectors)};
}

}  // namespace

Spectrum spectrum_of_gram(const Matrix& root, double condition) {
  // The eigenvalues of RᵀR lose digits as κ². R times its eigenvectors loses them only as κ, and is
  // so nearly orthogonal that few rotations remain.
  constexpr double kMildCondition = 1e3, kTenDigits = 1e-10;
  const Index size = root.cols();
  if (!(condition < square(kMildCondition)))
    return orthogonalise(root, Matrix::Identity(size, size), kEpsilon * std::sqrt(double(size)));
  Spectrum rough = symmetric_spectrum(gram(root));
  if (condition < kMildCondition) return rough;
  return orthogonalise(product(root, rough.vectors), rough.vectors, kTenDigits / double(size));
}

}  // namespace bayeslin
