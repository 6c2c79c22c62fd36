// The options and the results of a lasso path.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct LassoOptions {
  double l1_ratio = 1;
  bool standardize = false, positive = false;
  Vector penalty_factor;  // f; empty for ones
  Indices unscaled;       // features that `standardize` leaves alone
  double tolerance = 1e-8;
  Index max_rounds = 10'000;  // for each penalty
  // The deviations that `standardize` takes, if not the design's own. A family's working rows have
  // other weights than the data's.
  Vector deviations = {};
};

// One point of a path, in the data's own units.
struct LassoFit {
  Indices features;  // those that are not zero
  Vector coef;
  double intercept = 0;
  // The duality gap, checked against every feature. It is relative to the objective with no
  // penalised feature in use.
  double gap = 0;
  Index rounds = 0;
};
using LassoPath = std::vector<LassoFit>;

}  // namespace bayeslin
