// Conformal intervals for a stream, by tracking the quantile of each tail (Angelopoulos, Candès and
// Tibshirani, "Conformal PID control for time series prediction", 2023).
//
// An end lies q units from the mean, and after each row q ← q + η (miss - α/2). A unit is the
// forecast's std times the recent mean of |y - mean| / std, so the ends follow a jump in the noise
// at once. An end beyond kFarthest units is infinite and cannot miss. So q is bounded, and summing
// the steps shows that over any T rows an end misses at most Tα/2 + 2 (kFarthest + 1) / η times.
#pragma once

#include "core/base/errors.hpp"
#include "core/base/types.hpp"

namespace bayeslin {

struct Tracker {
  static constexpr double kStep = 0.15, kFarthest = 19;

  double tail = 0;              // α/2
  double below = 0, above = 0;  // q of each end
  double size = 0;              // the recent mean of |y - mean| / std
  Index rows = 0, misses = 0;   // of those that had a label and a bounded forecast

  // At first the interval is the Gaussian's, whose upper end is at this quantile.
  static Tracker start(double level, double quantile);

  std::pair<double, double> interval(double mean, double deviation) const;

  // Updates the tracker from a row's forecast, the interval that it was given, and its label.
  void learn(double mean, double deviation, double lower, double upper, double y);

  // Gives each row its interval, and learns from it.
  void run(Index count, const double* means, const double* deviations, const double* y,
           double* lower, double* upper);

  // Runs the tracker when labels arrive late. A row of `table` is a mean, a std, a label, and two
  // ends. The last rows get their ends here: each gets them once the tracker has learned from as
  // many rows as its entry of `known`. Returns the number of rows learned from.
  Index run_late(Matrix& table, const Indices& known);

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("tail", tail);
    field("below", below);
    field("above", above);
    field("size", size);
    field("rows", rows);
    field("misses", misses);
  }
};

}  // namespace bayeslin
