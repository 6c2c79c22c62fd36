// What a column of weights says of itself: whether it can be counts, and how unequal it is.
//
// Sampling weights are rescaled to a mean of 1, and then enter every sum as frequencies do. Only
// what treats the rows as independent draws, as a sandwich does, must count each row once.
#pragma once

#include "core/data/keys.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

struct WeightTotals {
  double rows = 0;   // that have any weight
  double total = 0;  // Σw, or NaN if some weight is negative or missing
  double norm = 0;   // √Σw²
  bool is_whole = true;
};

WeightTotals weight_totals(const Rows& weights);

// Returns a column for each group, with its rows, total and norm. A negative code is no group.
Matrix weight_totals_by_group(const Rows& weights, const Code* codes, Index groups);

// Returns the same rows with the same weights in every sum, but each with a frequency of 1, or of 0
// if it has no weight.
Data counted_once(const Data& data);

}  // namespace bayeslin
