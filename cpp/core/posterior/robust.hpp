// A covariance that stands in for a posterior's own. statistics/sandwich.hpp makes them.
#pragma once

#include "core/posterior/predict.hpp"

namespace bayeslin {

struct Sandwich {
  // The covariance of [level, w] is σ² root rootᵀ, wherever the fit determines them. Empty for
  // none.
  Matrix root;
  double dof = 0;   // of intervals
  double wald = 0;  // F, for w = 0; NaN if the covariance is singular

  explicit operator bool() const { return root.size() > 0; }

  // Of on_level level + on_coefᵀw, in units of σ.
  double deviation(double on_level, const Vector& on_coef) const;

  // Replaces each finite entry of `stds` by unit √(own + the row's variance in units of σ²).
  void replace(const Rows& rows, const Centre& mean, double unit, double own, Output stds) const;

  template <class Archive>
  void fields(Archive& field) {
    field("root", root);
    field("dof", dof);
    field("wald", wald);
  }
};

}  // namespace bayeslin
