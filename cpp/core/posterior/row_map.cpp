#include "core/posterior/row_map.hpp"

#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/qr.hpp"

namespace bayeslin {

RowMap::RowMap(const SplitRows& rows, const Centre& mean, const MatrixView& b,
               const Vector& constant, Use use)
    : rows_(&rows) {
  Vector start = -transposed_product(b, mean.offset);
  if (constant.size() > 0) start += constant;
  if (rows.large.empty()) {
    plain_ = Projection(b, start, use == Use::norms);
    flops_ = plain_.flops_per_row();
    return;
  }
  Matrix plain = rows.plain_part(b).transpose(), basis;
  const bool turns = use == Use::norms && plain.cols() < plain.rows();
  if (turns) {
    ThinQr qr = thin_qr(plain);
    basis = std::move(qr.basis);
    plain = std::move(qr.root);
  }
  plain_ = Projection(Matrix(plain.transpose()), Vector::Zero(plain.rows()), false);
  flops_ = plain_.flops_per_row();
  for (const SplitRows::Categorical& each : rows.large) {
    const Index count = each.codes.columns;
    const auto level_rows = b.middleRows(each.first, count);
    Matrix table = Matrix::Zero(b.cols(), count + 2);
    table.leftCols(count) = level_rows.transpose();
    if (each.codes.typical)
      table.col(count + 1) = transposed_product(level_rows, Numbers(each.codes.typical, count));
    table.colwise() +=
        Vector(start - transposed_product(level_rows, mean.origin.segment(each.first, count)));
    start.setZero();  // the first categorical carries it
    flops_ += 4.0 * double(turns && rows.large.size() == 1 ? plain.rows() + 1 : b.cols());
    if (!turns) {
      levels_.push_back({std::move(table), Matrix(0, count + 2), Vector::Zero(count + 2)});
      continue;
    }
    Matrix inside = transposed_product(basis, table);
    subtract_product(basis, inside, table);
    Vector squares = column_norms(table).cwiseAbs2();
    levels_.push_back({std::move(inside), std::move(table), std::move(squares)});
  }
}

void RowMap::apply(Index first, const Block& block, Block& out, Upcoming upcoming) const {
  plain_.apply(block, out, upcoming);
  for (size_t c = 0; c < levels_.size(); ++c) {
    for (Index i = 0; i < block.rows(); ++i) {
      const auto share = levels_[c].inside.col(rows_->large[c].level(first + i));
      for (Index j = 0; j < share.size(); ++j) out.column(j)[i] += share[j];
    }
  }
}

void RowMap::squared_norms(Index first, const Block& block, double* out, Upcoming upcoming) const {
  if (levels_.empty()) return plain_.squared_norms(block, out, upcoming);
  Block inside(block.rows(), columns());
  apply(first, block, inside, upcoming);
  Eigen::Map<Vector>(out, block.rows()) = inside.view().rowwise().squaredNorm();
  Vector sum(levels_[0].outside.rows());
  for (Index i = 0; i < block.rows(); ++i) {
    if (levels_.size() == 1) {
      out[i] += levels_[0].squares[rows_->large[0].level(first + i)];
      continue;
    }
    // The levels' shares are summed before they are squared, because those of nested categoricals
    // cancel.
    sum.setZero();
    for (size_t c = 0; c < levels_.size(); ++c)
      add_multiple(1, levels_[c].outside.col(rows_->large[c].level(first + i)).data(), sum.size(),
                   sum.data());
    out[i] += squared_norm(sum.data(), sum.size());
  }
}

}  // namespace bayeslin
