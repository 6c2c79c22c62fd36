// Room for one row's work, so that a row needs no allocation.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// The diagonal of A⁻¹, followed from row to row while a run records it. Working it out takes O(d³),
// but a row of gain g and forecast variance v only lowers it by v g². That cancels, so it is worked
// out afresh once it has fallen far below its peak.
struct RunningVariances {
  bool is_on = false, is_stale = true;
  Vector values, peaks;

  void lower(const double* gain, double variance) {
    constexpr double kLargestFall = 1e3;
    for (Index j = 0; j < values.size(); ++j) {
      values[j] -= variance * gain[j] * gain[j];
      peaks[j] = std::max(peaks[j], values[j]);
      is_stale |= !(kLargestFall * values[j] >= peaks[j]);
    }
  }
  void grow(double factor) {
    values *= factor;
    peaks *= factor;
  }
};

struct StreamScratch {
  StreamScratch() = default;
  explicit StreamScratch(Index size)
      : last_row(size), stored(size), centred(size), coef(size), gain(size) {}

  Buffer last_row;  // the mean, until a call has taken rows
  Buffer stored, centred, coef, gain;
  RunningVariances variances;
};

}  // namespace bayeslin
