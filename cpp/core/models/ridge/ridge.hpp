// Ridge regression: w = (XᵀX + alpha I)⁻¹Xᵀy (Hoerl and Kennard, 1970).
#pragma once

#include "core/solve/solve.hpp"

namespace bayeslin {

struct RidgeFit {
  Matrix coef;  // one column for each target
  Vector intercept;
  Accuracy accuracy;
};

// `alphas` has the penalty of each target.
RidgeFit fit_ridge(const Moments& moments, bool fit_intercept, const Vector& alphas);

}  // namespace bayeslin
