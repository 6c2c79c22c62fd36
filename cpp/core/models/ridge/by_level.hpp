// Ridge fits and leverages with one large categorical eliminated, so that nothing is cubic in its
// levels.
//
// Let θ be the intercept and the other coefficients, and z a row's 1 and its other columns. A level
// of weight n and means (m, ȳ) has the coefficient (1 - t)(ȳ - mᵀθ), with t = alpha / (n + alpha).
// That leaves θ with the precision M = (the scatter within levels) + Σ n t mmᵀ + its penalty, in
// which nothing cancels. With z̃ = z - m + t m, a row's fit is (1 - t) ȳ + z̃ᵀθ, and its leverage is
// t / alpha + z̃ᵀM⁻¹z̃ (Henderson's absorption; see Searle, Casella and McCulloch, Variance
// Components).
#pragma once

#include "core/data/split_rows.hpp"
#include "core/kernels/projection.hpp"
#include "core/solve/system.hpp"

namespace bayeslin {

// Targets are forecast in groups of this many, so that their fits at every alpha stay in cache.
inline constexpr Index kTargetsAtOnce = 8;

// With an intercept, a categorical's centred indicators sum to zero, so no row and no fit has any
// part along their sum. Giving the scatter an ordinary eigenvalue there changes neither, and a
// small alpha then costs no digits.
void fill_null_direction(MatrixSpan scatter, LevelRange levels);

class RidgeByLevel {
 public:
  // `system` must hold cross-products. `levels` is the one of its `categoricals` to eliminate.
  RidgeByLevel(const System& system, LevelRange levels, const std::vector<LevelRange>& categoricals,
               const Vector& alphas);

  // Returns whether this is less work for each row than decomposing the whole system.
  static bool is_quicker(Index features, Index levels, Index alphas);

  double error = 0;    // relative
  Vector eigenvalues;  // of XᵀX, roughly
  double flops_per_row() const;
  SplitRows split(const Rows& x) const;

  // Column a of `leverages` and column (t × alphas + a) of `fitted` are for alpha a and the
  // group's target t. `plain` holds
  // the other columns of the rows from `first`, less their means' origins.
  void forecast(const SplitRows& rows, Index first, Index group, Block& plain, Block& fitted,
                Block& leverages) const;

 private:
  LevelRange levels_;
  Vector alphas_, weights_, offset_;
  Matrix means_, target_means_;           // a row for each level
  std::vector<Projection> whiten_, fit_;  // by alpha; the second then by group
};

}  // namespace bayeslin
