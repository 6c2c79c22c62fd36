// Samples of rows, and quantiles.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct SpreadRows {
  Indices places;  // counted from the first row
  std::vector<double> fractions;
};

// Picks a share of `count` rows, of which the first has the number `first`. Row i is kept if the
// fraction of i φ is below the share, where φ is the golden ratio. That follows no period in the
// rows, and a smaller sample is part of a larger. The time is in proportion to the rows kept.
SpreadRows spread_rows(Index first, Index count, double share);

// Returns for each share the least value that has that much of the weight at or below it.
Vector weighted_quantiles(const Vector& values, const Vector& weights, const Vector& shares);

}  // namespace bayeslin
