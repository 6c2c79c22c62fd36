// The drift of largest evidence.
//
// With e a row's forecast error and F its variance over the noise's, -2 ln evidence is
// Σ ln F + n ln σ² + Σ e² / (F σ²), less the rows that a flat prior uses up. σ² is profiled out,
// and the steps are found by Fisher scoring (Harvey, "Forecasting, Structural Time Series Models
// and the Kalman Filter", 1989, section 3.4). The derivatives of e and F are differences, one run
// of the filter for each coefficient, which threads share.
#pragma once

#include <optional>

#include "core/stream/drift/filter.hpp"

namespace bayeslin {

inline constexpr Index kMostLearnedSteps = 100;  // a fit costs O(p³) a row, and O(p⁵) to start

struct StepsFit {
  Vector steps;  // over the noise variance
  double noise = 0, dof = 0;
  bool has_converged = true;
};

struct StepsSearch {
  int most_rounds;
  double tolerance;  // it ends when a round would lower -2 ln evidence by less
  // Added to that for each factor of e by which a step passes the least that the rows could see.
  double thrift = 0;
};

// `start` is the filter before these rows, and its steps are a first guess.
StepsFit fit_steps(const Filter& start, const Observations& rows, std::optional<double> noise,
                   const StepsSearch& options);

void require_few_steps(Index size);

}  // namespace bayeslin
