// The effects of levels or groups as coefficients, and their uncertainty.
//
// Given the other parameters θ, the levels' effects are mean + linksᵀ(θ - θ̂) plus an independent
// error. So any weighted sum of them all is a contrast of θ, plus a sum of those errors.
#pragma once

#include "core/groups/fit.hpp"
#include "core/inference/absorbed.hpp"

namespace bayeslin {

// The levels of each factor come in turn, each with any slopes that it has. The fit that it was
// made from is borrowed.
class LevelCoefficients {
 public:
  LevelCoefficients(const Absorbed& absorbed, const Posterior& slopes, Index target);
  LevelCoefficients(const hierarchical::Fit& fit, const Posterior& population);

  const Vector& mean() const { return mean_; }

  // Each row of `weights` weighs θ and then the levels. Returns the deviation of each sum. If a
  // sum has more effects than `most_linked`, different levels count as linked through θ alone.
  Vector deviations(const Sparse& weights, Index most_linked) const;

 private:
  const Posterior& others_;
  Vector mean_;
  Matrix links_;
  std::function<double(Index, Index)> covariance_;  // of the errors, over σ²
  bool has_one_factor_;
  Indices level_starts_;  // for each effect, the first one of its level
  Vector null_;           // of absorbed factors, as in Absorbed
  const Absorbed* absorbed_ = nullptr;
};

}  // namespace bayeslin
