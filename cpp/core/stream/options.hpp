// A stream's options, and its prior as the user states it.
#pragma once

#include <optional>

#include "core/solve/prior.hpp"

namespace bayeslin {

enum class StreamFamily { gaussian, binomial, poisson, gamma };

struct StreamOptions {
  bool fit_intercept = true;
  bool sherman_morrison = false;
  std::optional<double> noise = {};  // learned if absent

  // The ways to forget, of which there is one at most.
  std::optional<double> half_life = {};
  std::optional<Index> window = {};
  std::optional<double> clock_half_life = {}, clock_window = {};  // in nanoseconds
  bool chooses_half_life = false;
  bool drifts = false, learns_drift = false;

  bool skips_missing = false;
  Index family = 0, link = 0;  // a StreamFamily and a glm::Link. A family needs `noise`

  bool needs_times() const { return clock_half_life || clock_window; }
  int ways_to_forget() const {
    return bool(half_life) + bool(window) + bool(clock_half_life) + bool(clock_window) +
           chooses_half_life + drifts;
  }

  // Whether the two choose the same engine, with the same parameters to estimate.
  bool is_like(const StreamOptions& other) const {
    return fit_intercept == other.fit_intercept && chooses_half_life == other.chooses_half_life &&
           drifts == other.drifts && learns_drift == other.learns_drift && family == other.family &&
           link == other.link;
  }

  template <class Archive>
  void fields(Archive& field) {
    field("fit_intercept", fit_intercept);
    field("sherman_morrison", sherman_morrison);
    field("noise", noise);
    field("half_life", half_life);
    field("window", window);
    field("clock_half_life", clock_half_life, {});
    field("clock_window", clock_window, {});
    field("chooses_half_life", chooses_half_life, false);
    field("drifts", drifts, false);
    field("learns_drift", learns_drift, false);
    field("skips_missing", skips_missing, false);
    field("family", family, Index{0});
    field("link", link, Index{0});
  }
};

// A prior on the regression function at one point, as a row of data that is never forgotten. At
// x = 0 it is the intercept's. With no weight it is flat, and x may be empty.
struct LevelPrior {
  Vector x = {};
  double y = 0, weight = 0;

  bool is_intact(Index size) const {
    return std::isfinite(y + weight) && x.allFinite() &&
           (weight == 0 || (weight > 0 && x.size() == size));
  }
  template <class Archive>
  void fields(Archive& field) {
    field("x", x);
    field("y", y);
    field("weight", weight);
  }
};

// What a stream believes before any row. `penalty` is P = Λ₀σ².
struct Beliefs {
  Prior penalty;
  LevelPrior level = {};
  Vector drift = {};  // the variance of a step of each of [b, w]; empty if learned, or if none
};

// For each feature of a stream that has grown, its place before, or -1. The old keep their order.
using Sources = Indices;

// Writes the entries that have a source, and leaves the others.
inline void place_by(const Sources& sources, const double* before, double* after) {
  for (Index j = 0; j < length(sources); ++j) {
    if (sources[j] >= 0) after[j] = before[sources[j]];
  }
}

enum class StreamWarning { none, lost_accuracy, tiny_feature, prior_matters };

}  // namespace bayeslin
