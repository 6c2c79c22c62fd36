// The pass over rows that belong to groups, in whatever order they come.
#pragma once

#include <functional>

#include "core/data/keys.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

// Some rows of one group, in their original order.
struct GroupRun {
  Index group, count;
  const double* const* rows;  // each is the row's values, as doubles
};

// Calls visit(run) until it has seen every row whose code is not negative. A group's runs come one
// after another, in order, and other groups' come on other threads meanwhile. So `visit` may write
// to its group's state with no lock, and the bits do not depend on the thread count. make_visit is
// called once for each range of groups, so that what it returns can own scratch memory.
//
// The rows are copied a few megabytes at a time, and sorted by ranges of codes on the way. Within a
// range, which stays in cache, only their numbers are sorted. Groups whose rows are already
// together need no sorting.
using RunVisit = std::function<void(const GroupRun&)>;
void for_each_run(const Rows& rows, const Code* codes, Index groups, double flops_per_row,
                  const std::function<RunVisit()>& make_visit);

}  // namespace bayeslin
