// A fit that gains and loses one feature at a time, for searches over the features.
//
// With G = XᵀX and A = G + diag(penalties) on the features K that are in, sweeping K turns the
// cross-products of [X, y] into one symmetric matrix M (Goodnight, "A tutorial on the SWEEP
// operator", 1979). For any columns J that are out, y among them,
//     M[K, K] = -A⁻¹,   M[K, J] = A⁻¹G[K, J],   M[J, J] = G[J, J] - G[J, K] A⁻¹G[K, J].
// So y's column holds the coefficients and the penalised RSS, and the effect of any one change can
// be read off. Making one is an update of rank one. Only the rows of K, the diagonal and y's column
// are kept, so that takes O(|K| d), and wide data meets no d x d matrix.
#pragma once

#include "core/solve/system.hpp"

namespace bayeslin {

// Some of a system's features, each scaled to unit norm unless it is zero.
class UnitColumns {
 public:
  UnitColumns(const System& system, Indices chosen);

  Index size() const { return length(features); }
  double product_of(Index i, Index j) const;
  Vector products_with(Index j) const;

  const System& system;
  const Indices features;
  Vector norms;
  Matrix rows;      // empty unless the system is factored
  Matrix products;  // empty if there are fewer rows than columns
};

class Sweep {
 public:
  // The target is scaled to unit norm too, and is column size(). The fit starts with no features.
  Sweep(const UnitColumns& columns, Index target);

  Index size() const { return columns_.size(); }
  const Indices& members() const { return members_; }
  bool has(Index j) const { return slots_[j] >= 0; }
  double penalty(Index j) const { return penalties_[j]; }  // infinite for a feature that is out

  double diagonal(Index j) const { return diagonal_[j]; }
  double with_target(Index j) const { return target_[j]; }
  double objective() const { return objective_; }
  double entry(Index i, Index j) const;  // O(|K|) for two features that are both out

  // Brings feature j in, changes its penalty, or for an infinite one takes it out.
  void set_penalty(Index j, double penalty);

  // Starts again from these penalties, free of the rounding that changes have left, and returns
  // ln |A|. That is NaN if A is singular. Precise moments give y's column all of their digits.
  double restart(Vector penalties);
  const Vector& penalties() const { return penalties_; }

  // These track whether changes have left far more rounding error than there was at the last
  // mark_fresh().
  void mark_fresh() { growth_at_start_ = growth_; }
  bool has_drifted() const;

 private:
  void refine_target();

  const UnitColumns& columns_;
  Vector y_, cross_;  // the target's rows, if there are any, and its products with the features
  Indices members_, slots_;
  std::vector<Vector> rows_;  // of M, one for each member
  Vector penalties_, diagonal_, target_;
  double objective_ = 1, growth_ = 0, growth_at_start_ = 0;
};

}  // namespace bayeslin
