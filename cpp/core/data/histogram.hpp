// A small histogram of a column. It does not depend on the order of the rows, or on how they are
// split into blocks.
//
// A bin holds the doubles that agree in all but their last `shift` bits, and `shift` is the least
// that leaves few enough bins in use. More values can only raise it, so the bins of a union follow
// from those of its parts.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

struct Histogram {
  int shift = 0;
  Vector least, weights;  // of each bin in use, in rising order

  // Builds the histogram of finite values, whose `weights` may be empty. Histograms merge by
  // treating their bins as values, starting from the larger of their shifts.
  static Histogram of(const VectorView& values, const VectorView& weights, int least_shift);

  // Returns at most `count` knots, from the least value to `largest`. If there are few distinct
  // values, they count equally. Otherwise they count by their weights, though a value that most
  // rows share takes only one knot.
  Vector knots(Index count, double largest) const;
};

}  // namespace bayeslin
