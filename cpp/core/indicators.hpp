// Moments of rows with categorical columns, without forming their indicators.
#pragma once

#include "moments.hpp"

namespace bayeslin {

bool has_indicators(const Rows& rows);

// Plain moments at O((numbers + categoricals)²) a row, however many levels there are. Every code
// must name a level.
Moments accumulate_with_indicators(const Data& data);

}  // namespace bayeslin
