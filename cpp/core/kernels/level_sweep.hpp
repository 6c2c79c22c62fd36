// The loops that absorb factors: over the cells of a table of counts, and over rows.
//
// Values are vectors of `width` numbers, side by side, one for each level.
#pragma once

#include <cstdint>

#include "core/base/types.hpp"

namespace bayeslin {

// Cells in the order of the first factor's levels. Each has `others` places: its levels of the
// other factors.
struct Cells {
  const Index* starts;
  const Index* places;
  const double* weights;
  Index others;
  double ridge;  // this is added to the weight of each level of the first factor
};

// For each level from `first` to `end` of the first factor: a cell's t is the sum of `in` at its
// places, and m is the weighted mean of t less the level's entry of `given`. Then `out` grows by
// weight (t - m) at each place, and m goes to `means`. Those three may each be null.
// The width is a whole number of cache lines.
void sweep_cells(const Cells& cells, Index first, Index end, Index width, const double* in,
                 const double* given, double* out, double* means);

// The rows are padded to whole cache lines. Subtracts from row i the `width` numbers at values +
// codes[i] * stride, or those of level `otherwise` if its code is negative. Unless `second` is
// zero, it then also subtracts the numbers that lie `second` entries further on.
void subtract_levels(double* rows, Index count, Index width, const std::int32_t* codes,
                     Index otherwise, const double* values, Index stride, Index second);

// Adds row i to the `width` numbers at sums + codes[i] * stride. These rows have no padding.
void add_to_levels(const double* rows, Index count, Index width, const std::int32_t* codes,
                   double* sums, Index stride);

// Returns whether every code is at least `least`, and below `end`.
bool are_within(const std::int32_t* codes, Index count, std::int32_t least, Index end);

}  // namespace bayeslin
