#include "core/models/conformal/tracker.hpp"

#include <algorithm>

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
  constexpr double kMemory = 0.98;     // of the size: about 50 rows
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
  // The ends may both pass the mean, but not each other. Raising one only makes misses rarer.
  if (t.below + t.above < kLeastWidth || std::min(t.below, t.above) < -Tracker::kFarthest) {
    const double lift = std::max(kLeastWidth - t.below - t.above, 0.0) / 2;
    t.below = std::max(t.below + lift, -Tracker::kFarthest);
    t.above = std::max(t.above + lift, -Tracker::kFarthest);
  }
  // Forecasts that are exact say nothing of how far the others miss.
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
                  const std::int64_t* known, double* lower, double* upper) {
  // Steps that answer to old intervals overshoot, so they shorten with the labels awaited.
  constexpr double kLagThatHalves = 20;
  Tracker now = *this;  // which the outputs cannot alias
  Index learned = 0;
  const auto learn_up_to = [&](Index end, Index made) {
    for (Index j = learned; j < end; ++j) {
      const double step = kStep / (1 + double(made - 1 - j) / kLagThatHalves);
      track(now, means[j], deviations[j], lower[j], upper[j], y[j], step);
    }
    learned = std::max(learned, end);
  };
  for (Index i = 0; i < count; ++i) {
    if (known) learn_up_to(std::min<Index>(known[i], i), i);
    const auto [low, high] = tracked_interval(now, means[i], deviations[i]);
    lower[i] = low;
    upper[i] = high;
    if (!known) track(now, means[i], deviations[i], low, high, y[i], kStep);
  }
  if (known) learn_up_to(count, count);
  *this = now;
}

void Tracker::validate() const {
  require_intact(tail > 0 && tail < 0.5 && std::isfinite(below + above + size) && size > 0 &&
                     misses >= 0 && misses <= rows && rows < (Index{1} << 62),
                 "the tracked quantiles");
}

}  // namespace bayeslin
