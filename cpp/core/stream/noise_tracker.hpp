// A stream's noise variance: known, or learned as RSS / dof.
//
// A row with forecast error e and variance v raises the objective, RSS plus the prior's penalty, by
// exactly e² / v. It adds its weight to the degrees of freedom, less the share of it that went on
// learning coefficients. So without forgetting this equals the batch fit's RSS / (N - γ).
//
// Targets that are all equal, such as ten visits with no click, say nothing of how large the noise
// is when it comes. So it counts as unknown until they have varied.
#pragma once

#include <optional>

#include "core/base/limits.hpp"
#include "core/base/types.hpp"

namespace bayeslin {

struct NoiseTracker {
  // Below this, what is left of the degrees of freedom is the weak prior's doing.
  static constexpr double kLeastDof = 1e-3;

  std::optional<double> known;
  double objective = 0, penalty = 0, spare_weight = 0;
  Index target_values = 0;   // how many different ones there have been, counted up to two
  double common_target = 0;  // if there has been only one

  bool have_targets_varied() const { return target_values > 1; }
  void note_target(double y) {
    if (have_targets_varied() || (target_values == 1 && y == common_target)) return;
    common_target = ++target_values == 1 ? y : 0;
  }

  double rss() const { return std::max(objective - penalty, 0.0); }
  double dof() const {
    if (known) return kInfinity;
    return spare_weight > kLeastDof && have_targets_varied() ? spare_weight
                                                             : std::min(spare_weight, 0.0);
  }

  // Never below the rounding of a y of this size, and a finite stand-in while nothing is known.
  double variance(double y) const {
    if (known) return *known;
    const double residual = std::max(objective - penalty, kEpsilon * objective);
    const double stand_in = objective > 0 ? objective : 1;
    return std::max({spare_weight > kLeastDof ? residual / spare_weight : stand_in,
                     square(kEpsilon * y), kSmallestSquare});
  }

  // Returns what it added. Only a covariance that has lost all accuracy, and has said so, comes
  // near the cap.
  double add_error(double error, double error_variance) {
    const double added = std::min(kLargestSquare, error * (error / error_variance));
    objective = std::min(kLargestSquare, objective + added);
    return added;
  }
  void set_penalty(double value) { penalty = std::min(kLargestSquare, value); }

  void fade(double decay) {
    objective *= decay;
    penalty *= decay;
    spare_weight *= decay;
  }

  bool is_intact() const {
    return known.value_or(1) > 0 && target_values >= 0 &&
           std::isfinite(known.value_or(0) + objective + penalty + spare_weight + common_target);
  }
  template <class Archive>
  void fields(Archive& field) {
    field("objective", objective);
    field("penalty", penalty);
    field("dof", spare_weight);
    field("target_values", target_values, Index{2});
    field("common_target", common_target, 0.0);
  }
};

}  // namespace bayeslin
