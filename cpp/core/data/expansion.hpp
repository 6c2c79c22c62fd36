// Columns that are worked out from a few numbers a row as the rows are read, and so are never
// stored.
#pragma once

#include "core/data/spline.hpp"

namespace bayeslin {

// The array has a column for each spline, then one of multipliers if `is_scaled`, and then one of
// codes if there are `levels`.
//
// With no spline, a row's value is its multiplier. With one, the values are its functions, and with
// two, the products of the `pairs` of their functions. With `levels` there is a set of columns for
// each level: a row fills that of its code, and none if that is negative.
struct Expansion {
  static constexpr Index kMostWidth = 400;

  Index levels = 0;
  bool is_scaled = false;
  std::vector<Spline> splines;
  std::vector<std::pair<Index, Index>> pairs;

  Index inputs() const { return length(splines) + is_scaled + (levels > 0); }
  Index width() const {
    return splines.empty() ? 1 : splines.size() == 1 ? splines[0].width() : length(pairs);
  }
  Index columns() const { return std::max<Index>(levels, 1) * width(); }
};

}  // namespace bayeslin
