#include "precision.hpp"

#include <mutex>

#include "errors.hpp"
#include "kernels/householder.hpp"
#include "linalg.hpp"

namespace bayeslin {

double Precision::log_det() const {
  if (is_deficient()) return -kInfinity;
  double half = 0;
  for (Index j = 0; j < root.cols(); ++j) half += std::log(root(j, j));
  if (!is_subspace()) return 2 * half;
  for (const double entry : scale) half += std::log(entry);
  return 2 * half + double(size() - root.cols()) * std::log(complement);
}

const Matrix& Precision::whitener() const {
  // Two threads may both form it. The first to finish is kept, and never replaced.
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  if (whitener_) return *whitener_;
  lock.unlock();
  auto formed = std::make_shared<const Matrix>(invert_upper(root));
  lock.lock();
  if (!whitener_) whitener_ = std::move(formed);
  return *whitener_;
}

Matrix Precision::dense_root() const {
  if (!is_deficient() && !is_subspace()) return root;
  require_memory(double(size()), double(size()), 5);
  Matrix dense = Matrix::Zero(size(), size());
  if (is_deficient()) {
    dense(Eigen::seqN(0, rank()), kept) = root;
    dense(Eigen::seqN(0, rank()), dropped) = product(root, dependence);
    return dense;
  }
  // Q R Qᵀ + √complement (I - QQᵀ) is a square root, and reflections make it triangular.
  const double floor = std::sqrt(complement);
  const Matrix excess = root - floor * Matrix::Identity(root.rows(), root.cols());
  Matrix rows = product(product(basis, excess), Matrix(basis.transpose()));
  rows.diagonal().array() += floor;
  absorb_rows(dense, rows);
  return dense * scale.asDiagonal();
}

Vector Precision::deviations() const {
  if (is_subspace()) {
    const Vector outside = (1 - basis.rowwise().squaredNorm().array()).max(0.0) / complement;
    const Vector inside = product(basis, whitener()).rowwise().squaredNorm();
    return (inside + outside).cwiseSqrt().cwiseQuotient(scale);
  }
  Vector norms = column_norms(Matrix(whitener().transpose()));
  if (!is_deficient()) return norms;
  Vector all = Vector::Constant(size(), kInfinity);
  for (Index i = 0; i < rank(); ++i) {
    if ((dependence.row(i).array() == 0).all()) all[kept[i]] = norms[i];
  }
  return all;
}

Matrix Precision::colour(const Matrix& normals) const {
  if (!is_subspace()) return solve_upper(root, normals);
  const double outside = 1 / std::sqrt(complement);
  const Matrix inside = transposed_product(basis, normals);
  return scale.cwiseInverse().asDiagonal() *
         (outside * normals + product(basis, solve_upper(root, inside) - outside * inside));
}

double Precision::effective_coefficients(const Prior& prior) const {
  if (prior.rank() == 0) return double(rank());
  double shrunk = 0;  // tr(A⁻¹P)
  if (is_subspace()) {
    shrunk = (std::sqrt(complement) * whitener()).squaredNorm();
  } else if (is_deficient()) {
    Matrix all = Matrix::Zero(size(), rank());
    all(kept, Eigen::seqN(0, rank())) = whitener();
    shrunk = prior.quadratic(all);
  } else {
    shrunk = prior.quadratic(whitener());
  }
  return std::max(0.0, double(root.cols()) - shrunk);
}

void Precision::validate() const {
  const Index r = root.cols(), missing = length(dropped);
  bool intact = root.rows() == r && root.allFinite() && (root.diagonal().array() > 0).all();
  if (is_deficient()) {
    intact = intact && !is_subspace() && length(kept) == r && dependence.rows() == r &&
             dependence.cols() == missing && dependence.allFinite() && slack.size() == missing &&
             slack_per_leverage.size() == missing;
    Indices all = kept;
    all.insert(all.end(), dropped.begin(), dropped.end());
    std::sort(all.begin(), all.end());
    for (Index j = 0; j < length(all); ++j) intact = intact && all[j] == j;
  } else if (is_subspace()) {
    intact = intact && basis.rows() == size() && basis.cols() == r && basis.allFinite() &&
             scale.allFinite() && (scale.array() > 0).all() && complement > 0;
  }
  require_intact(intact, "the precision");
}

}  // namespace bayeslin
