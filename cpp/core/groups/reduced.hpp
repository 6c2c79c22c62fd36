// A few rows for each group, that stand for all of its rows.
//
// Rotate a group's rows of [1, X, y] so that the intercept and the varying features are zero below
// the first q. Only those q rows can tell of the group's effects. What is below them is the same in
// any model, and is pooled over the groups. A rotation changes no likelihood.
#pragma once

#include "core/groups/crossing.hpp"
#include "core/groups/summary.hpp"

namespace bayeslin::hierarchical {

struct Reduced {
  Indices varying;
  Index groups = 0;
  double weight = 0;
  Scaling scaling;
  Vector centre;  // of [X, y], to the nearest double

  // Both have the columns [1, X - centre, y - centre]. Row i of group g is row i · groups + g of
  // `rows`, and may be zero. `pooled` is a root of the products of all the rest.
  Matrix rows, pooled;
  double pooled_count = 0;  // how many rows it stands for

  // The norm of each column of [X, y] within the groups. Plain moments square these, so they set
  // the rounding error. Precise moments square nothing.
  Vector norms;
  bool precise = false;

  // If this is set, the groups are those of its first factor. `place_sums` then has a column for
  // each place, with the weighted sums of the same columns.
  std::shared_ptr<const Crossing> crossing = {};
  Matrix place_sums = {};

  double count() const { return scaling ? scaling.count : weight; }
};

Reduced reduce(const Summary& summary);
// `levels` has a summary for each factor of the table, and `order` is as in Crossing.
Reduced reduce(const std::vector<const Summary*>& levels, CrossTable table, Indices order);
Reduced reduce(const GroupedMoments& moments, const Indices& varying);

}  // namespace bayeslin::hierarchical
