// Each pool row's leverage, kept up to date by rank-1 changes.
#pragma once

#include "core/posterior/posterior.hpp"

namespace bayeslin {

// The pool, and what the criteria need to know of it as a whole. Here a row x is written as
// z = (1, x - origin), so that the posterior covariance of two rows is σ² z₁ᵀΣz₂.
struct Pool {
  Rows rows;
  Centre mean;
  Matrix root;  // L with LᵀL = the mean of zzᵀ; only for the average-variance criterion

  Vector row(Index i) const;

  // Returns Σ times each column.
  Matrix covary(const Posterior& posterior, const Matrix& columns) const;
};

// What labelling one row changes. With f = zᵀ`leverage`, each row's leverage falls by f², and its
// reach by f zᵀ`reach`.
struct Change {
  Vector leverage, reach;

  // `without` is the posterior without that label.
  Change(const Pool& pool, const Posterior& without, Index row, bool with_reach);
};

// A row's leverage is zᵀΣz. Its reach, ‖LΣz‖², is its mean squared covariance with the pool.
// Changes wait in a queue, and one pass over the pool applies them all.
class PoolScores {
 public:
  explicit PoolScores(bool with_reach = false) : with_reach_(with_reach) {}

  // `sign` is +1 for a label that comes, and -1 for one that is withdrawn.
  void note(const Change& change, double sign);

  // The next refresh starts from scratch, at O(d²) a row.
  void invalidate();
  bool is_valid() const { return is_valid_; }

  void refresh(const Pool& pool, const Posterior& posterior);

  const Vector& leverage() const { return leverage_; }
  const Vector& reach() const { return reach_; }

  // Bounds on the absolute rounding errors that the changes have left in any row.
  double leverage_error() const { return is_fresh_ ? 0 : 8 * kEpsilon * peak_leverage_; }
  double reach_error() const { return is_fresh_ ? 0 : 8 * kEpsilon * peak_reach_; }
  double peak_leverage() const { return peak_leverage_; }

 private:
  void recompute(const Pool& pool, const Posterior& posterior);
  void apply_queue(const Pool& pool);

  bool with_reach_, is_valid_ = false, is_fresh_ = false;
  Vector leverage_, reach_;
  double peak_leverage_ = 0, peak_reach_ = 0;
  std::vector<std::pair<Change, double>> queue_;
};

}  // namespace bayeslin
