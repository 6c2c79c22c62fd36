// The rows of a family's fit, and what a first look at them finds.
#pragma once

#include "core/data/rows.hpp"
#include "core/glm/likelihood.hpp"

namespace bayeslin::glm {

struct Outcome {
  Data data;
  std::optional<Rows> offset, trials;

  Outcome slice(Index first, Index count) const;
};

// A few rows of an outcome, as doubles.
struct OutcomeBlock {
  Index count = 0;
  double y[Terms::kRows], offset[Terms::kRows], trials[Terms::kRows], frequency[Terms::kRows];
  double amount[Terms::kRows];  // the frequency times the trials

  void load(const Outcome& outcome, Index first);
};

// All of these are sums over the rows, by their frequencies.
struct OutcomeCensus {
  enum { kRows, kTrials, kTotal, kAboveZero, kBelowOne, kNotBinary, kLeastLoss, kBest, kSize };
};

// Refuses the first row whose y, offset or trials is out of range.
Vector take_outcome_census(const Family& family, const Outcome& outcome);

}  // namespace bayeslin::glm
