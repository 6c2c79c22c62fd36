// The elastic net as the solvers see it, and its duality gap.
//
// Columns of X and y are centred, weighted and of unit norm, and the objective is
//     ½‖y - Xw‖² + Σ l1[j] |w[j]| + ½ Σ l2[j] w[j]².
// Throughout, `gradient` is Xᵀ(y - Xw): minus the gradient of the first term alone.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct Penalty {
  Vector l1, l2;
  bool positive = false;

  // Returns how hard the data pulls a coefficient away from zero.
  double pull(double gradient) const { return positive ? gradient : std::abs(gradient); }

  // Returns whether the objective has a kink, or a constraint, where coefficient j is zero.
  bool has_corner(Index j) const { return positive || l1[j] > 0; }

  // Returns the best w[j] with the others fixed.
  double minimiser(Index j, double w, double gradient) const {
    const double target = w + gradient;
    return std::copysign(std::max(pull(target) - l1[j], 0.0), positive ? 1 : target) / (1 + l2[j]);
  }

  double value(const VectorView& w) const {
    return l1.dot(w.cwiseAbs()) + 0.5 * l2.cwiseProduct(w).dot(w);
  }
};

// A solver gives up after this many rounds that improve nothing.
inline constexpr int kMostIdleRounds = 8;

// Returns the rounding error of a gradient. A pull within this of its penalty does not exceed it.
inline double gradient_rounding(const VectorView& w) { return 4 * kEpsilon * (1 + w.lpNorm<1>()); }

// Returns a rounded key to rank features by. Copies of a feature tie in it despite rounding error,
// so the same one of their equally good solutions is picked however the data was given.
inline double coarse(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

// Lowers `scale` until that multiple of a feature's pull is within its penalty.
inline double feasible_scale(double scale, double pull, double l1) {
  return pull * scale > l1 ? l1 / pull : scale;
}

// Returns the largest s ≤ 1 for which s times the residual is feasible in the dual, on these
// features.
inline double dual_scale(const Penalty& penalty, const VectorView& w, const VectorView& gradient,
                         double rounding) {
  double scale = 1;
  for (Index j = 0; j < w.size(); ++j) {
    const double pull = penalty.pull(gradient[j] - penalty.l2[j] * w[j]) - rounding;
    scale = feasible_scale(scale, pull, penalty.l1[j]);
  }
  return scale;
}

// Returns the primal objective less the dual, rearranged so that no large terms cancel. The l2 term
// counts as extra rows.
inline double duality_gap(const Penalty& penalty, const VectorView& w, const VectorView& gradient,
                          double rss, double scale) {
  const double ridge = penalty.l2.cwiseProduct(w).dot(w);
  const double slackness = penalty.l1.dot(w.cwiseAbs()) - scale * (gradient.dot(w) - ridge);
  return 0.5 * square(1 - scale) * (rss + ridge) + std::max(slackness, 0.0);
}

}  // namespace bayeslin
