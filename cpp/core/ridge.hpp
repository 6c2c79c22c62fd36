// Ridge regression, and its exact leave-one-out error.
#pragma once

#include "solve.hpp"

namespace bayeslin {

struct RidgeFit {
  Matrix coef;  // one column for each target
  Vector intercept;
  Accuracy accuracy;
};

// `alphas` has the penalty of each target.
RidgeFit fit_ridge(const Moments& moments, bool fit_intercept, const Vector& alphas);

struct RidgeScores {
  Vector alphas;
  Matrix mse;  // a row for each alpha and a column for each target; infinite if lost in rounding
  Accuracy accuracy;
  // Whether a smaller, or a larger, penalty than any here could still change the fit.
  bool can_go_lower = false, can_go_higher = false;
};

// The mean squared error of leaving out one unit of weight at a time (all of a lighter row), from
// one decomposition and one pass over `data`, the rows behind the moments. Empty `alphas` asks for
// a grid that spans the spectrum of XᵀX.
RidgeScores score_ridge(const Moments& moments, bool fit_intercept, const Data& data,
                        Vector alphas);

}  // namespace bayeslin
