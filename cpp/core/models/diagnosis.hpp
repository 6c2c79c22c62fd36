// Statistics of residuals, which check the assumptions behind an interval. Each has an effect size,
// and a test that stays valid under the other violations as far as it can: outlying residuals are
// clipped, and sums are measured against their own squares rather than against one variance.
#pragma once

#include <cstdint>

#include "core/data/rows.hpp"

namespace bayeslin {

// The residuals in up to ten ranges of equal count along one variable.
struct Along {
  Index column = 0;  // of X, or of y for a negative one: -1 is y's column 1, and so on
  Index ranges = 0;
  double bend_chi_square =
      0;                    // of the ranges' means about a line, on ranges - 1 degrees of freedom
  double bend = 0;          // their root mean square beyond chance, over that of the residuals
  double spread_f = 0;      // Levene's F, for equal mean magnitudes
  double spread_ratio = 1;  // the largest of those over the least
  double kurtosis = 3;      // of the residuals, each over its range's mean magnitude
};

// The product of two centred features for which the evidence of an effect on the residuals is
// strongest.
struct Interaction {
  Index first = 0, second = 0, pairs = 0;
  double z = 0, correlation = 0;
};

struct Patterns {
  Index rows = 0;
  std::vector<Along> along;
  Interaction interaction;
};

// The first column of y holds the residuals, and any others hold further variables to look along.
Patterns find_patterns(const Data& sample);

struct Dependence {
  double kurtosis = 3;
  double lag_correlation = 0, lag_z = 0;      // of each residual with the next
  double group_correlation = 0, group_f = 0;  // within groups, by the analysis of variance
  double lag_within = 0, lag_within_z = 0;    // once each group's mean is taken out
  Index groups = 0;
};

// `codes` is null, or each row's group, from 0 to `groups`.
Dependence find_dependence(const Vector& residuals, const std::int32_t* codes, Index groups);

// Returns two columns: each row's externally studentised residual, and by how many standard errors
// the row moves its least-squares fitted value (DFFITS: Belsley, Kuh and Welsch, 1980). Both are
// zero for a row that the others cannot forecast. It also returns the studentised residuals'
// degrees of freedom.
std::pair<Matrix, double> find_influence(const Data& data);

}  // namespace bayeslin
