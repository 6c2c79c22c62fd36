// Least mean squares: w += η Σ ω (y - xᵀw) x, summed over each mini-batch (Widrow and Hoff,
// "Adaptive switching circuits", 1960).
#pragma once

#include "core/models/lms/scales.hpp"

namespace bayeslin {

struct LmsOptions {
  std::optional<double> learning_rate;
  Index batch_size = 1, epochs = 1;
  bool normalized = false;  // divide each row's term by ‖x‖², the intercept's 1 included
  bool fit_intercept = true;
};

// A batch's energy is Σ ω ‖x‖² (Σ ω if normalised). No step with η energy ≤ 2 can amplify an error,
// so the default rate is a quarter of the inverse of the largest energy so far.
struct Lms {
  Matrix coef;  // one column for each target
  Vector intercept;
  Vector largest_target;
  double largest_energy = 0;

  double default_rate() const { return largest_energy > 0 ? 0.25 / largest_energy : 0; }
};

// Returns the state after passing over the rows in order; the last batch of a pass may be short. A
// rate that diverges is refused. Sparse X must be stored by rows.
Lms train_lms(const Lms& state, const Data& data, const LmsOptions& options);

// Does the same on standardised features. The coefficients come and go in the units of X, and the
// energy is that of the standardised rows.
Lms train_lms(const Lms& state, const Data& data, const LmsOptions& options,
              const Standardiser& standard);

}  // namespace bayeslin
