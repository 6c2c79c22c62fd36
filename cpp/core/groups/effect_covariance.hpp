// The covariance of any two of a fit's effects v, over σ².
#pragma once

#include "core/groups/fit.hpp"

namespace bayeslin::hierarchical {

class EffectCovariance {
 public:
  explicit EffectCovariance(const Fit& fit);

  // `fit` is the one that this was made from, or a copy. Indices past the effects are those of β.
  double operator()(const Fit& fit, Index i, Index j) const;
  double given_fixed(const Fit& fit, Index i, Index j) const;  // of two effects, with β known

  // Takes [1, x - centre] to the covariance of the line at x with β.
  const Matrix& to_links() const { return to_links_; }

 private:
  double through_fixed(const Fit& fit, Index i, Index j) const;

  Matrix to_links_;
  Lazy<Matrix> whitened_;  // Cov(v, β) Cov(β)^(-1/2), with a column for each effect
  std::unique_ptr<const LevelCovariance> levels_;  // if the fit has a Crossing
};

}  // namespace bayeslin::hierarchical
