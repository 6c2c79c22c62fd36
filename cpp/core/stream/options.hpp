// What a stream is asked to be, and what it gives back.
#pragma once

#include <optional>

#include "core/base/types.hpp"

namespace bayeslin {

struct StreamOptions {
  bool fit_intercept = true;
  bool sherman_morrison = false;
  std::optional<double> noise = {};  // learned if absent
  std::optional<double> half_life = {};
  std::optional<Index> window = {};

  template <class Archive>
  void fields(Archive& field) {
    field("fit_intercept", fit_intercept);
    field("sherman_morrison", sherman_morrison);
    field("noise", noise);
    field("half_life", half_life);
    field("window", window);
  }
};

// For a new observation at a row. The leverage is infinite where the rows cannot bound it.
struct Forecast {
  double mean, leverage, noise, dof;

  double variance(bool include_noise = true) const {
    return dof > 0 ? noise * (leverage + include_noise) : kInfinity;
  }
  double std(bool include_noise = true) const { return std::sqrt(variance(include_noise)); }
};

// Where `run` writes, one entry for each row. `coef` is row-major, and may be null with
// `intercept`.
struct Trace {
  double *mean, *std, *dof, *coef = nullptr, *intercept = nullptr;
};

enum class StreamWarning { none, lost_accuracy, tiny_feature, prior_matters };

}  // namespace bayeslin
