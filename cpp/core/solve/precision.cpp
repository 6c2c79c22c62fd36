#include "core/solve/precision.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

double Precision::log_det() const {
  if (deficient()) return -kInfinity;
  double half = 0;
  for (Index j = 0; j < root.cols(); ++j) half += std::log(root(j, j));
  if (!subspace()) return 2 * half;
  for (const double entry : subspace()->scale) half += std::log(entry);
  return 2 * half + double(size() - root.cols()) * std::log(subspace()->complement);
}

const Matrix& Precision::whitener() const {
  return whitener_.get([&] { return std::make_shared<Matrix>(invert_upper(root)); });
}

Matrix Precision::dense_root() const {
  if (std::holds_alternative<Full>(form)) return root;
  require_memory(double(size()), double(size()), 5);
  Matrix dense = Matrix::Zero(size(), size());
  if (deficient()) {
    dense(Eigen::seqN(0, rank()), deficient()->kept) = root;
    dense(Eigen::seqN(0, rank()), deficient()->dropped) = product(root, deficient()->dependence);
    return dense;
  }
  // Q R Qᵀ + √complement (I - QQᵀ) is a square root, and reflections make it triangular.
  const auto& [scale, basis, complement] = *subspace();
  const double floor = std::sqrt(complement);
  const Matrix excess = root - floor * Matrix::Identity(root.rows(), root.cols());
  Matrix rows = product(product(basis, excess), Matrix(basis.transpose()));
  rows.diagonal().array() += floor;
  absorb_rows(dense, rows);
  return dense * scale.asDiagonal();
}

Vector Precision::deviations() const {
  if (subspace()) {
    const auto& [scale, basis, complement] = *subspace();
    const Vector outside = (1 - basis.rowwise().squaredNorm().array()).max(0.0) / complement;
    const Vector inside = product(basis, whitener()).rowwise().squaredNorm();
    return (inside + outside).cwiseSqrt().cwiseQuotient(scale);
  }
  Vector norms = column_norms(Matrix(whitener().transpose()));
  if (!deficient()) return norms;
  Vector all = Vector::Constant(size(), kInfinity);
  for (Index i = 0; i < rank(); ++i) {
    if (deficient()->dependence.row(i).isZero(0)) all[deficient()->kept[i]] = norms[i];
  }
  return all;
}

Matrix Precision::correlate_normals(const Matrix& normals) const {
  if (!subspace()) return solve_upper(root, normals);
  const auto& [scale, basis, complement] = *subspace();
  const double outside = 1 / std::sqrt(complement);
  const Matrix inside = transposed_product(basis, normals);
  return scale.cwiseInverse().asDiagonal() *
         (outside * normals + product(basis, solve_upper(root, inside) - outside * inside));
}

double Precision::squared_norm(const Vector& v) const {
  if (deficient()) {
    const Vector kept = v(deficient()->kept), dropped = v(deficient()->dropped);
    return (root * (kept + deficient()->dependence * dropped)).squaredNorm();
  }
  if (!subspace()) return (root * v).squaredNorm();
  const auto& [scale, basis, complement] = *subspace();
  const Vector scaled = scale.cwiseProduct(v), inside = transposed_product(basis, scaled);
  return (root * inside).squaredNorm() +
         complement * std::max(scaled.squaredNorm() - inside.squaredNorm(), 0.0);
}

double Precision::effective_coefficients(const Prior& prior) const {
  if (prior.rank() == 0) return double(rank());
  double shrunk = 0;  // tr(A⁻¹P)
  if (subspace()) {
    shrunk = (std::sqrt(subspace()->complement) * whitener()).squaredNorm();
  } else if (deficient()) {
    Matrix all = Matrix::Zero(size(), rank());
    all(deficient()->kept, Eigen::seqN(0, rank())) = whitener();
    shrunk = prior.quadratic(all);
  } else {
    shrunk = prior.quadratic(whitener());
  }
  return std::max(0.0, double(root.cols()) - shrunk);
}

void Precision::choose_form(Deficient singular, Subspace wide) {
  require_intact(singular.dropped.empty() || wide.scale.size() == 0, "the precision");
  if (!singular.dropped.empty()) form = std::move(singular);
  if (wide.scale.size() > 0) form = std::move(wide);
}

void Precision::validate() const {
  const Index r = root.cols(), missing = size() - rank();
  bool intact = root.rows() == r && root.allFinite() && (root.diagonal().array() > 0).all();
  if (deficient()) {
    const auto& [kept, dropped, dependence, slack, slack_per_leverage] = *deficient();
    intact = intact && length(kept) == r && dependence.rows() == r &&
             dependence.cols() == missing && dependence.allFinite() && slack.size() == missing &&
             slack_per_leverage.size() == missing;
    Indices all = kept;
    all.insert(all.end(), dropped.begin(), dropped.end());
    std::sort(all.begin(), all.end());
    for (Index j = 0; j < length(all); ++j) intact = intact && all[j] == j;
  } else if (subspace()) {
    const auto& [scale, basis, complement] = *subspace();
    intact = intact && basis.rows() == size() && basis.cols() == r && basis.allFinite() &&
             scale.allFinite() && (scale.array() > 0).all() && complement > 0;
  }
  require_intact(intact, "the precision");
}

}  // namespace bayeslin
