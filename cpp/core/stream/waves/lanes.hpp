// Forecasting several stretches of a stream side by side, one in each lane of a vector.
//
// A row is rotated into the factor as in square_root.hpp. That is a chain of divisions, which here
// serves a row of every stretch at once. An intercept is the first column, and holds ones. Each
// entry of U takes two multiply-adds, x -= p u and then u += sine x. That form loses the digits by
// which a row outweighs those before it, so the caller must look at `Strain` afterwards.
//
// No lane sees another, so the bits do not depend on the number of lanes.
#pragma once

#include <optional>

#include "core/stream/rows.hpp"

namespace bayeslin {

// A stream's fit between two stretches. Its columns are any intercept's, and then the features less
// their `origin`.
struct Junction {
  Vector origin;  // of the features, and then of y
  Matrix upper;   // U, with Uw as one more column
  Vector inverse_pivots;
  double objective = 0, spare_weight = 0;
};

// What a stretch went through. The first two are those that it ended with.
struct Strain {
  Vector inverse_pivots;
  double objective = 0;
  double leverage = 0;  // the largest of any row, over that row's own variance
  double fall = 0;      // the largest factor by which a pivot or the objective fell below its start
};

struct LaneRules {
  bool has_intercept;
  std::optional<double> noise;  // if it is known
  // The share of the earlier rows' weight that is left at each row, or null if nothing fades.
  const double* decays;
  bool forecasts_before_fading;
};

Index lane_count();
inline constexpr Index kRowsAtOnceInLanes = 4;

// Forecasts lane_count() stretches, each of `length` rows, which must be a multiple of
// kRowsAtOnceInLanes. They follow each other from row `first`, and each has its own start and
// strain.
void forecast_in_lanes(const CheckedRows& rows, Index first, Index length, const LaneRules& rules,
                       const Junction* starts, const Trace& trace, Strain* strains);

}  // namespace bayeslin
