// Where a column's values lie, in little memory, whatever the order of the rows and their blocks.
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

  // Of finite values, with a weight each or none. Bins merge as values do, from their larger shift.
  static Histogram of(const VectorView& values, const VectorView& weights, int least_shift);

  // At most `count` knots, from the least value to `largest`. Few distinct values count equally,
  // and many count by their weights, though a value that most rows share takes only one knot.
  Vector knots(Index count, double largest) const;
};

}  // namespace bayeslin
