// The exact leave-one-out error of ridge regression, for a grid of penalties.
//
// Without row i, its error is (yᵢ - ŷᵢ) / (1 - hᵢ), where hᵢ is its leverage (Allen, 1974). With
// XᵀX = V diag(e) Vᵀ and z = Vᵀxᵢ, both are sums over the spectrum: h = Σ z² / (e + alpha), and
// ŷ = Σ z (VᵀXᵀy) / (e + alpha). So one decomposition and one pass serve every penalty (Rifkin and
// Lippert, "Notes on regularized least squares", 2007).
#pragma once

#include "core/models/ridge/by_level.hpp"
#include "core/models/ridge/ridge.hpp"
#include "core/posterior/row_map.hpp"
#include "core/solve/solve.hpp"

namespace bayeslin {

// One unit of a row's weight is left out at a time, or the whole row if its weight is below one.
class LeaveOneOut {
 public:
  // Empty `alphas` asks for a grid that spans the spectrum of XᵀX.
  LeaveOneOut(const Moments& moments, bool fit_intercept, Vector alphas,
              const std::vector<LevelRange>& categoricals);

  // Returns the weighted sums of squared errors over some of the rows behind the moments: a row for
  // each alpha, and a column for each target.
  Matrix squared_errors(const Data& data) const;

  // Returns the mean errors, given the total of squared_errors over all the rows. A mean is
  // infinite if it is lost in rounding error.
  Matrix mean_errors(const Matrix& total) const;

  // Returns the fit to all the rows, at a penalty for each target.
  RidgeFit fit(const Vector& chosen) const { return fit_ridge(moments_, has_intercept_, chosen); }

  Vector alphas;
  Accuracy accuracy;
  // Whether a smaller, or a larger, penalty than any here could still change the fit.
  bool can_go_lower = false, can_go_higher = false;

 private:
  void decompose_all(Solver& solver);
  void note_spectrum(const Vector& eigenvalues);

  // forecast(first row, group of targets, plain columns, fitted, leverages) fills the last two, as
  // RidgeByLevel does.
  using Forecaster = std::function<void(Index, Index, Block&, Block&, Block&)>;
  Matrix errors_of_chunk(const Data& data, const SplitRows& rows, Index begin,
                         const Forecaster& forecast) const;

  Moments moments_;
  bool has_intercept_;
  Centre x_mean_, y_mean_;
  double least_alpha_ = 0;
  std::optional<RidgeByLevel> by_level_;
  Matrix vectors_;               // V
  std::vector<Projection> fit_;  // for each group of targets
  Projection leverage_;
};

}  // namespace bayeslin
