// The rows that a stream takes, and what it gives back for them.
#pragma once

#include "core/kernels/prefetch.hpp"

namespace bayeslin {

inline constexpr double kNanosecondsADay = 86400e9;

// Two whole numbers, so that a time keeps its nanoseconds in any century.
struct Instant {
  double seconds = 0, nanoseconds = 0;

  // In nanoseconds, as every duration is.
  double since(const Instant& earlier) const {
    return (seconds - earlier.seconds) * 1e9 + (nanoseconds - earlier.nanoseconds);
  }
  bool is_finite() const { return std::isfinite(since({})); }

  template <class Archive>
  void fields(Archive& field) {
    field("seconds", seconds);
    field("nanoseconds", nanoseconds);
  }
};

// `weight` is a frequency, and the row's noise has the variance σ² spread.
struct Row {
  const double* x;
  double y, weight, spread = 1;
  Instant time = {};

  double precision() const { return spread == 1 ? weight : weight / spread; }
};

// Rows with nothing wrong in them. Each x is padded with zeros, as a stream's form wants it.
struct CheckedRows {
  Index count, stride;
  const double *x, *y, *weights;
  const double* spreads = nullptr;
  const Instant* times = nullptr;
  const char* blanks = nullptr;  // rows that lacked a feature. Each is now zeros, of weight 0
  // If some rows have a level that has no feature, the features that are indicators. In such a row,
  // whose weight is 0, each of that column's k indicators holds -1 / k.
  const Indices* indicators = nullptr;
  Upcoming upcoming = {};

  static CheckedRows of(const Row& row, bool is_scaled, bool is_timed) {
    return {1,
            0,
            row.x,
            &row.y,
            &row.weight,
            is_scaled ? &row.spread : nullptr,
            is_timed ? &row.time : nullptr};
  }
  BAYESLIN_INLINE Row operator[](Index i) const {
    return {x + i * stride, y[i], weights[i], spreads ? spreads[i] : 1,
            times ? times[i] : Instant()};
  }
  CheckedRows slice(Index first, Index size) const {
    const auto from = [&](auto* all) { return all ? all + first : nullptr; };
    return {size,
            stride,
            x + first * stride,
            y + first,
            weights + first,
            from(spreads),
            from(times),
            from(blanks),
            indicators,
            first + size == count ? upcoming : Upcoming()};
  }
};

// For a new observation at a row. The leverage is infinite where the rows cannot bound it.
// Under a family it is for the row's η, with no noise, and `dof` holds the dispersion instead.
struct Forecast {
  double mean, leverage, noise, dof;

  // A spread of zero leaves the noise out.
  double variance(double spread = 1) const {
    return dof > 0 ? noise * (leverage + spread) : kInfinity;
  }
  double std(double spread = 1) const { return std::sqrt(variance(spread)); }
};

// Where a run writes, one entry for each row. A row of `estimates` is [b, w] after that row, and a
// row of `deviations` their standard deviations. Both may be null.
struct Trace {
  double *mean = nullptr, *std = nullptr, *dof = nullptr;
  double *estimates = nullptr, *deviations = nullptr;
  Forecast* forecasts = nullptr;  // if not null, this takes the place of the first three

  Trace from(Index first, Index features) const {
    const auto at = [&](auto* all, Index width) { return all ? all + first * width : nullptr; };
    return {at(mean, 1),
            at(std, 1),
            at(dof, 1),
            at(estimates, features + 1),
            at(deviations, features + 1),
            at(forecasts, 1)};
  }
  // `std` is left as a variance. Square roots are slow, and are taken many at a time.
  BAYESLIN_INLINE void record(Index i, const Forecast& forecast, double spread) const {
    if (forecasts) {
      forecasts[i] = forecast;
      return;
    }
    mean[i] = forecast.mean;
    std[i] = forecast.variance(spread);
    dof[i] = forecast.dof;
  }
};

}  // namespace bayeslin
