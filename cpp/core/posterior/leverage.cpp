#include "core/posterior/leverage.hpp"

#include "core/kernels/matrix_product.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Leverage::Leverage(const Precision& precision, const Centre& mean, double base)
    : precision_(precision), offset_(mean.offset), base_(base) {
  const Matrix& whitener = precision.whitener();
  if (precision.deficient() || precision.subspace()) return;
  whiten_ = Projection(whitener, -(whitener.transpose() * offset_), true);
}

double Leverage::flops_per_row() const {
  if (whiten_.columns() > 0) return whiten_.flops_per_row();
  return 4.0 * double(precision_.size()) * double(precision_.root.cols());
}

void Leverage::operator()(Block& block, double* out, Upcoming upcoming) const {
  Eigen::Map<Vector> h(out, block.rows());
  if (whiten_.columns() > 0) {
    whiten_.squared_norms(block, out, upcoming);
    h.array() += base_;
    return;
  }
  Matrix x = block.view().rowwise() - offset_.transpose();
  if (const auto* subspace = precision_.subspace()) {
    x *= subspace->scale.cwiseInverse().asDiagonal();
    const Matrix inside = product(x, subspace->basis);
    multiply_add(-1, Operand::of(inside), Operand::of(subspace->basis).transposed(), x.data(),
                 x.rows());
    h = x.rowwise().squaredNorm() / subspace->complement +
        product(inside, precision_.whitener()).rowwise().squaredNorm();
    h.array() += base_;
    return;
  }
  const Precision::Deficient& deficient = *precision_.deficient();
  const auto all = Eigen::seqN(0, block.rows());
  const Matrix kept = x(all, deficient.kept);
  h = product(kept, precision_.whitener()).rowwise().squaredNorm().array() + base_;
  const Vector reach = h.cwiseSqrt();
  const Matrix misses = x(all, deficient.dropped) - product(kept, deficient.dependence);
  for (Index j = 0; j < misses.cols(); ++j) {
    const auto allowed = deficient.slack[j] + deficient.slack_per_leverage[j] * reach.array();
    h = (misses.col(j).array().abs() <= allowed).select(h, kInfinity);
  }
}

}  // namespace bayeslin
