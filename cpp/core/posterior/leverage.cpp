#include "core/posterior/leverage.hpp"

#include "core/kernels/matrix_product.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Leverage::Leverage(const Precision& precision, const Centre& mean, double base, const Rows& rows)
    : precision_(precision), offset_(mean.offset), base_(base) {
  const Index d = precision.size();
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but ", d, " are expected");
  const Matrix& whitener = precision.whitener();
  rows_ =
      precision.subspace() ? SplitRows(rows, [](Index, Index) { return false; }) : SplitRows(rows);
  if (const auto* deficient = precision.deficient()) {
    const Index count = length(deficient->dropped);
    Matrix kept = Matrix::Zero(d, whitener.cols()), misses = Matrix::Zero(d, count);
    kept(deficient->kept, Eigen::seqN(0, kept.cols())) = whitener;
    misses(deficient->kept, Eigen::seqN(0, count)) = -deficient->dependence;
    for (Index j = 0; j < count; ++j) misses(deficient->dropped[j], j) = 1;
    whiten_ = RowMap(rows_, mean, kept, {}, RowMap::Use::norms);
    misses_ = RowMap(rows_, mean, misses, {}, RowMap::Use::values);
  } else if (!precision.subspace()) {
    whiten_ = RowMap(rows_, mean, whitener, {}, RowMap::Use::norms);
  }
}

double Leverage::flops_per_row() const {
  if (!precision_.subspace()) return whiten_.flops_per_row() + misses_.flops_per_row();
  return 4.0 * double(precision_.size()) * double(precision_.root.cols());
}

void Leverage::operator()(Index first, Block& block, double* out, Upcoming upcoming) const {
  Eigen::Map<Vector> h(out, block.rows());
  if (const auto* subspace = precision_.subspace()) {
    Matrix x = block.view().rowwise() - offset_.transpose();
    x *= subspace->scale.cwiseInverse().asDiagonal();
    const Matrix inside = product(x, subspace->basis);
    multiply_add(-1, Operand::of(inside), Operand::of(subspace->basis).transposed(), x.data(),
                 x.rows());
    h = x.rowwise().squaredNorm() / subspace->complement +
        product(inside, precision_.whitener()).rowwise().squaredNorm();
    h.array() += base_;
    return;
  }
  whiten_.squared_norms(first, block, out, upcoming);
  h.array() += base_;
  const auto* deficient = precision_.deficient();
  if (!deficient) return;
  const Vector reach = h.cwiseSqrt();
  Block misses(block.rows(), misses_.columns());
  misses_.apply(first, block, misses);
  for (Index j = 0; j < misses.columns(); ++j) {
    const auto allowed = deficient->slack[j] + deficient->slack_per_leverage[j] * reach.array();
    h = (misses.view().col(j).array().abs() <= allowed).select(h, kInfinity);
  }
}

}  // namespace bayeslin
