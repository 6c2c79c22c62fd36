// Least squares and ridge for one small group, with no allocation: a fit then costs about as much
// as reading twenty of its rows. It accepts only groups for which plain moments are certainly
// accurate enough.
//
// The scaled Gram matrix gets a pivoted Cholesky factor, S = LLᵀ. Columns that are exactly constant
// are left out, and n rows allow only n - 1 pivots, so a short group's rank needs no threshold.
// Its coefficients of least norm are w = L (LᵀL)⁻¹z, where Lz = Xᵀy.
#pragma once

#include "core/moments/grouped.hpp"

namespace bayeslin {

class QuickSolve {
 public:
  static constexpr Index kMostFeatures = 32;  // with more, the general solver is as quick

  // `columns` has each feature's place among those of the moments, whose targets start at
  // `first_target`.
  QuickSolve(const Indices& columns, Index first_target, bool fit_intercept, double penalty)
      : columns_(columns),
        first_target_(first_target),
        centres_(fit_intercept),
        penalty_(penalty) {}

  // Writes each target's coefficients and then its intercept, or returns false to leave the group
  // to the general solver.
  bool run(GroupView group, double* out);

  // Returns the rank that the last run found.
  Index rank() const { return rank_; }
  bool is_constant(Index j) const { return scale_[j] == 0; }

 private:
  using Square = double[kMostFeatures][kMostFeatures];

  double product(Index i, Index j) const;
  bool scale_columns();
  bool factor();
  bool factor_for_least_norm();
  bool solve(Index target, double* out) const;

  const Indices& columns_;
  Index first_target_;
  bool centres_;
  double penalty_;

  GroupView group_{};
  Index live_ = 0, rank_ = 0;
  Index order_[kMostFeatures];   // of the columns that vary, with the pivots first
  double scale_[kMostFeatures];  // one over each column's norm, or zero
  Square lower_;                 // row i is that of column order_[i]
  Square inverse_;               // of the top of `lower_`
  Square short_inverse_;         // of the factor of LᵀL
  double condition_ = 1;         // squared
};

}  // namespace bayeslin
