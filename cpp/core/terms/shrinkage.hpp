// How far a learned prior may shrink.
//
// When effects are weak or few, the evidence peaks at an infinite penalty, and the posterior is
// then certain that they are zero. So a learned penalty has an upper limit, which falls as the rows
// for each coefficient grow. From kEnoughRows on, the fit is all but that of least squares.
#pragma once

#include <algorithm>

#include "core/base/types.hpp"

namespace bayeslin {

inline constexpr double kEnoughRows = 20;  // for each coefficient
inline constexpr Index kManyLevels = 20;   // a categorical with so many has a variance of its own

// The indicators of a categorical add up to the intercept, and only the penalty tells them from it.
// On columns of unit norm, a smaller one than this would cost the solve half its digits.
inline constexpr double kLeastBesideLevels = 1e-7;

// The largest shared penalty, on columns of unit norm. With fewer rows than coefficients, it leaves
// the features together a twentieth of the noise's variance.
inline double largest_shared_penalty(double rows, double coefficients) {
  const double share = coefficients / rows;
  return kEnoughRows * share * std::min(share, 1.0);
}

// With enough rows, the prior may decide a tenth of one coefficient, and add a tenth of σ² to RSS.
// Any weighted sum of the coefficients is then within a third of an error of its least-squares
// value, and its error within 5%. With fewer rows, the allowance soon sets no limit.
inline double shrinkage_allowance(double rows, double coefficients) {
  constexpr double kWithEnough = 0.1, kSteepness = 24;
  return kWithEnough *
         std::pow(std::clamp(kEnoughRows * coefficients / rows, 1.0, 10.0), kSteepness);
}

// The largest penalty of a categorical's levels, as a share of the median level's weight. It leaves
// that level a fifth of its own estimate or more, and with enough rows, all but the whole.
inline double largest_level_penalty(double median_rows, double levels) {
  constexpr double kLargest = 4;
  return std::min(shrinkage_allowance(median_rows, 1) / levels, kLargest);
}

// What a penalty has cost, beside one that is too small to matter.
struct Shrinkage {
  double held;    // the coefficients that the prior decides
  double misfit;  // the rise in RSS, over σ²
};

// Lowers the logarithm of a penalty, but not below `least`, until its shrinkage is about within the
// allowance. While it is small, `held` is in proportion to the penalty and `misfit` to its square.
template <class ShrinkageAt>
double within_allowance(double log_penalty, double least, double allowance, ShrinkageAt at) {
  constexpr double kNear = 1.2;
  while (log_penalty > least) {
    const Shrinkage cost = at(log_penalty);
    const double excess =
        std::max(cost.held / allowance, std::sqrt(std::max(cost.misfit, 0.0) / allowance));
    if (!(excess > 1)) break;
    log_penalty = std::max(log_penalty - std::log(excess), least);
    if (excess < kNear) break;
  }
  return log_penalty;
}

}  // namespace bayeslin
