// The pass over the rows that makes Moments.
#pragma once

#include "core/data/rows.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

// Checks, centres and accumulates the rows in one threaded pass. The data is never copied whole,
// unless precise moments of wide data are asked for. The bits do not depend on the thread count.
// Moments with their targets apart are precise.
Moments accumulate(const Data& data, bool precise, bool targets_apart = false);

// The same for rows that are already one task's share, and are best not cut again.
Moments accumulate_at_once(const Data& data, bool precise);

}  // namespace bayeslin
