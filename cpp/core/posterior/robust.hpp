// A robust covariance, which replaces the model's covariance in a posterior.
// statistics/sandwich.hpp computes it.
#pragma once

#include "core/posterior/predict.hpp"

namespace bayeslin {

struct Sandwich {
  // The covariance of [level, w] is σ² root rootᵀ, wherever the fit determines them. `root` is
  // empty if there is no robust covariance.
  Matrix root;
  double dof = 0;   // of intervals
  double wald = 0;  // F, for w = 0; NaN if the covariance is singular
  // This is laid out like `root`, for the noise of rows that no residual tells of, and may be
  // empty. Whatever has more than a trace of that noise has an infinite error. See
  // statistics/lone.hpp.
  Matrix unknown;

  explicit operator bool() const { return root.size() > 0; }

  // Returns the deviation of on_level · level + on_coefᵀw, in units of σ.
  double deviation(double on_level, const Vector& on_coef) const;

  // Returns the deviation of each entry of w, in units of σ.
  Vector coef_deviations() const;

  // Replaces each finite entry of `stds` by unit √(added_variance + the row's variance in units of
  // σ²).
  void replace(const Rows& rows, const Centre& mean, double unit, double added_variance,
               Output stds) const;

  template <class Archive>
  void fields(Archive& field) {
    field("root", root);
    field("dof", dof);
    field("wald", wald);
    field("unknown", unknown, Matrix());
  }
};

}  // namespace bayeslin
