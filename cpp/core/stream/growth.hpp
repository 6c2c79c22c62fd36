// Gaining features in the middle of a run. Each comes at the row that first names it, and no
// sooner, so that no forecast depends on a later row, and a run does just what single rows would.
#pragma once

#include <functional>

#include "core/stream/options.hpp"
#include "core/stream/reader.hpp"

namespace bayeslin {

struct Growth {
  Indices firsts;   // the row at which each feature comes, or -1 if it is not new
  Beliefs beliefs;  // about all the features, old and new

  // Returns each feature's place among those that are not new, or -1.
  Sources sources() const;

  // For a learner that has `features` now: calls widen before each stage that needs it, and then
  // take, with a trace that starts at the stage's first row. A feature that is still to come has
  // the estimate 0, and an infinite deviation.
  void in_stages(const Feed& feed, Index features, const Trace& trace,
                 const std::function<void(const Sources&, const Beliefs&)>& widen,
                 const std::function<void(const Stage&, const Trace&)>& take) const;
};

}  // namespace bayeslin
