#include "core/models/active/pool_scores.hpp"

#include <utility>

#include "core/data/pass.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

Projection projection_of(const Matrix& columns) {
  return {columns.bottomRows(columns.rows() - 1), columns.row(0).transpose(), false};
}

}  // namespace

Vector Pool::row(Index i) const {
  Vector z(rows.columns() + 1);
  z << 1, rows.row(i) - mean.origin;
  return z;
}

Matrix Pool::covary(const Posterior& posterior, const Matrix& columns) const {
  const Index d = rows.columns();
  const Matrix& factor = posterior.precision->root;
  const Vector centre = (posterior.mean.origin - mean.origin) + posterior.mean.offset;
  Matrix result(d + 1, columns.cols());
  result.bottomRows(d) = solve_upper(
      factor, solve_upper_transposed(factor, columns.bottomRows(d) - centre * columns.row(0)));
  result.row(0) =
      posterior.base_leverage() * columns.row(0) - transposed_product(centre, result.bottomRows(d));
  return result;
}

Change::Change(const Pool& pool, const Posterior& without, Index row, bool with_reach) {
  // Σ falls by kkᵀ / s, with k = Σz and s = 1 + zᵀk.
  const Vector z = pool.row(row);
  leverage = pool.covary(without, z);
  leverage /= std::sqrt(1 + std::max(0.0, z.dot(leverage)));
  if (!with_reach) return;
  const Vector over_pool = product(pool.root, leverage);
  reach = 2 * pool.covary(without, transposed_product(pool.root, over_pool)) -
          over_pool.squaredNorm() * leverage;
}

void PoolScores::note(const Change& change, double sign) {
  if (!is_valid_) return;
  queue_.emplace_back(change, sign);
  // Beyond this many changes, recomputing the scores is cheaper than applying the changes.
  if (length(queue_) > change.leverage.size() / 2 + 4) invalidate();
}

void PoolScores::invalidate() {
  is_valid_ = false;
  queue_.clear();
}

void PoolScores::refresh(const Pool& pool, const Posterior& posterior) {
  if (is_valid_ && queue_.empty()) return;
  is_fresh_ = !std::exchange(is_valid_, false);  // stays invalid if the pass is interrupted
  const bool may_rise =
      is_fresh_ || with_reach_ ||
      std::any_of(queue_.begin(), queue_.end(), [](const auto& item) { return item.second < 0; });
  is_fresh_ ? recompute(pool, posterior) : apply_queue(pool);
  if (may_rise) peak_leverage_ = std::max(is_fresh_ ? 0 : peak_leverage_, leverage_.maxCoeff());
  if (with_reach_) peak_reach_ = std::max(is_fresh_ ? 0 : peak_reach_, reach_.maxCoeff());
  if (!(peak_leverage_ < kHuge && peak_reach_ < kHuge) || (with_reach_ && reach_.hasNaN())) {
    refuse("the pool's variances overflow: the prior is too weak for its scale. Rescale the data");
  }
  queue_.clear();
  is_valid_ = true;
}

void PoolScores::recompute(const Pool& pool, const Posterior& posterior) {
  leverage_.resize(pool.rows.rows());
  posterior.leverage(pool.rows, {leverage_.data()});
  if (!with_reach_) return;
  reach_.resize(pool.rows.rows());
  const Projection reach = projection_of(pool.covary(posterior, pool.root.transpose()));
  for_each_block(pool.rows, pool.mean.origin, reach.flops_per_row(), [&](Index capacity) {
    return [&, out = Block(capacity, 1)](Index first, Block& block, Upcoming upcoming) mutable {
      reach.squared_norms(block, out.column(0), upcoming);
      std::copy_n(out.column(0), block.rows(), &reach_[first]);
    };
  });
}

void PoolScores::apply_queue(const Pool& pool) {
  const Index count = length(queue_);
  Matrix columns(pool.rows.columns() + 1, with_reach_ ? 2 * count : count);
  for (Index c = 0; c < count; ++c) {
    columns.col(c) = queue_[c].first.leverage;
    if (with_reach_) columns.col(count + c) = queue_[c].first.reach;
  }
  const Projection changes = projection_of(columns);
  for_each_block(pool.rows, pool.mean.origin, changes.flops_per_row(), [&](Index capacity) {
    return [&, out = Block(capacity, columns.cols())](Index first, Block& block,
                                                      Upcoming upcoming) mutable {
      changes.apply(block, out, upcoming);
      for (Index c = 0; c < count; ++c) {
        const double* const f = out.column(c);
        add_products(-queue_[c].second, f, f, block.rows(), &leverage_[first]);
        if (with_reach_)
          add_products(-queue_[c].second, f, out.column(count + c), block.rows(), &reach_[first]);
      }
    };
  });
}

}  // namespace bayeslin
