#include "core/models/conformal/tracker.hpp"

#include <algorithm>
#include <tuple>

#include "core/base/limits.hpp"

namespace bayeslin {
namespace {

BAYESLIN_INLINE std::pair<double, double> tracked_interval(const Tracker& t, double mean,
                                                           double deviation) {
  const double unit = t.size * deviation;
  const bool is_bounded = !(unit == kInfinity);
  return {mean - (is_bounded && t.below <= Tracker::kFarthest ? t.below * unit : kInfinity),
          mean + (is_bounded && t.above <= Tracker::kFarthest ? t.above * unit : kInfinity)};
}

BAYESLIN_INLINE void track(Tracker& t, double mean, double deviation, double lower, double upper,
                           double y, double step) {
  // The running mean of the errors' size remembers about 50 rows.
  constexpr double kMemory = 0.98;
  constexpr double kLargestRise = 10;  // so that one wild row is soon forgotten
  constexpr double kLeastWidth = 0.1;  // in units
  const double score = std::abs(y - mean) / deviation;
  if (!(deviation < kInfinity && score >= 0)) return;
  t.below -= step * t.tail;
  t.above -= step * t.tail;
  // Misses are rare, so a branch lets the next row start before this one is judged.
  if (!(lower <= y && y <= upper)) {
    t.below += y < lower ? step : 0;
    t.above += y > upper ? step : 0;
    ++t.misses;
  }
  // Either end may pass the mean, but the ends may not cross. Widening the interval only makes
  // misses rarer.
  if (t.below + t.above < kLeastWidth || std::min(t.below, t.above) < -Tracker::kFarthest) {
    const double lift = std::max(kLeastWidth - t.below - t.above, 0.0) / 2;
    t.below = std::max(t.below + lift, -Tracker::kFarthest);
    t.above = std::max(t.above + lift, -Tracker::kFarthest);
  }
  // An exact forecast says nothing about the size of the other forecasts' errors.
  if (score > kSmallestSquarable) {
    t.size = kMemory * t.size + std::min((1 - kMemory) * std::min(score, kLargestSquarable),
                                         (1 - kMemory) * kLargestRise * t.size);
  }
  ++t.rows;
}

}  // namespace

Tracker Tracker::start(double level, double quantile) {
  constexpr double kMeanMagnitude = 0.7978845608028654;  // of a standard normal
  return {(1 - level) / 2, quantile / kMeanMagnitude, quantile / kMeanMagnitude, kMeanMagnitude};
}

std::pair<double, double> Tracker::interval(double mean, double deviation) const {
  return tracked_interval(*this, mean, deviation);
}

void Tracker::learn(double mean, double deviation, double lower, double upper, double y) {
  track(*this, mean, deviation, lower, upper, y, kStep);
}

void Tracker::run(Index count, const double* means, const double* deviations, const double* y,
                  double* lower, double* upper) {
  // The outputs cannot alias a local copy.
  Tracker now = *this;
  for (Index i = 0; i < count; ++i) {
    const auto [low, high] = tracked_interval(now, means[i], deviations[i]);
    lower[i] = low;
    upper[i] = high;
    track(now, means[i], deviations[i], low, high, y[i], kStep);
  }
  *this = now;
}

Index Tracker::run_late(Matrix& table, const Indices& known) {
  // Updates that are based on old intervals overshoot, so the step shrinks as more labels are
  // outstanding.
  constexpr double kLagThatHalves = 20;
  const Index first = table.rows() - length(known);
  if (first < 0 || table.cols() != 5) refuse("each y needs a forecast");
  Index j = 0;
  for (Index i = first; i < table.rows(); ++i) {
    for (; j < std::min(known[i - first], i); ++j) {
      const double step = kStep / (1 + double(i - 1 - j) / kLagThatHalves);
      track(*this, table(j, 0), table(j, 1), table(j, 3), table(j, 4), table(j, 2), step);
    }
    std::tie(table(i, 3), table(i, 4)) = interval(table(i, 0), table(i, 1));
  }
  return j;
}

void Tracker::validate() const {
  require_intact(tail > 0 && tail < 0.5 && std::isfinite(below + above + size) && size > 0 &&
                     misses >= 0 && misses <= rows && rows < (Index{1} << 62),
                 "the tracked quantiles");
}

}  // namespace bayeslin
