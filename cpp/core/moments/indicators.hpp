// Moments of rows with categorical columns, without forming their indicators.
//
// An indicator's product with a number is that number's sum over the level's rows, and its product
// with another indicator is the weight of the rows that have both levels.
#pragma once

#include "core/data/rows.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

// Returns the plain moments of `data`, given those of its other columns, at O((numbers +
// categoricals)²) a row however many levels there are. Every code must name a level.
Moments with_indicators(const Moments& of_numbers, const Data& data);

}  // namespace bayeslin
