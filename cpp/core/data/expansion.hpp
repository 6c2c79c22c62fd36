// Columns that are worked out from one number a row as the rows are read, and so are never stored.
#pragma once

#include <optional>

#include "core/data/spline.hpp"

namespace bayeslin {

// The columns are the number itself, or a spline's functions of it. With `levels`, the array has a
// second column of codes, and there is a set of columns for each level: a row fills that of its
// code, and none if that is negative.
struct Expansion {
  Index levels = 0;
  std::optional<Spline> spline;

  Index width() const { return spline ? spline->width() : 1; }
  Index columns() const { return std::max<Index>(levels, 1) * width(); }
};

}  // namespace bayeslin
