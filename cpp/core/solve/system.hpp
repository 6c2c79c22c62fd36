// The least-squares problem that a set of moments poses.
#pragma once

#include "core/moments/moments.hpp"

namespace bayeslin {

// Degrees of freedom below this are rounding error, and count as zero.
inline constexpr double kNoDof = 1e-9;

// X and y are centred if there is an intercept. From plain moments, `x` is XᵀX and `y` is Xᵀy. From
// precise moments (`factored`), they are a few rows that have the same cross-products as X and y.
struct System {
  bool factored = false, has_intercept = false;
  double weight = 0;
  // The part of the weight that is not evidence of the noise, such as a prior's row.
  double uncounted = 0;
  Scaling scaling;
  Index rows = 0;
  Matrix x, y;
  Vector x_norms, y_norms;  // of the columns of X and y
  Centre x_mean, y_mean;    // zero without an intercept

  System() = default;
  System(const Moments& moments, bool fit_intercept);

  Index features() const { return x.cols(); }
  Index targets() const { return y.cols(); }
  bool is_wide() const { return factored && x.rows() < x.cols(); }
  double count() const { return scaling ? scaling.count : weight; }
  double free_weight() const { return count() - uncounted - has_intercept; }

  // Returns, for each feature, the norm of the rounding error that the size of its mean puts into
  // the stored values.
  Vector rounding() const { return kEpsilon * std::sqrt(weight) * x_mean.origin.cwiseAbs(); }

  // Returns the features that vary by no more than rounding(), apart from those in `except`.
  Indices constant_features(const Indices& except) const;

  // Returns the column norms to standardise by. Constant columns, and those in `unscaled`, get a
  // variance of 1.
  Vector standard_norms(const Indices& unscaled = {}) const;

  // Replaces the target by y - Xw.
  void subtract_fit(Index target, const Vector& w);

  // Adds the row x = 0, y = `value` at this weight, which is what a prior on the intercept says.
  // `subtracted` is the w that subtract_fit was given. Only this target can then be solved.
  System with_intercept_row(Index target, double value, const Vector& subtracted,
                            double row_weight) const;

  // Refuses a column that varies, but too little to square. A fit that depends on no units would
  // mistake it for a constant.
  void require_resolved_feature(Index j) const;
  void require_resolved_targets() const;
};

}  // namespace bayeslin
