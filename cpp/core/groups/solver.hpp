// What the solvers for group terms have in common. evidence/criterion.hpp has the notation.
#pragma once

#include "core/groups/arrow.hpp"
#include "core/groups/design.hpp"

namespace bayeslin::hierarchical {

// The values and derivatives that the criterion needs. Each factor's derivatives are in the
// coordinates of its basis.
struct Derivatives {
  double log_det = kInfinity, residual = 0;
  Vector coef;        // β
  Matrix covariance;  // A⁻¹
  std::vector<Matrix> expected, observed;
  Matrix information;  // over the design's entries
  Matrix shifts;       // A⁻¹XᵀV⁻¹w for each entry, if there are penalty rows
  double error = 0;    // of log_det, if that is estimated
};

// The posterior, given Γ, of the effects in units of Λ and then of β. The covariance is divided by
// σ².
struct Estimates {
  double log_det = kInfinity, residual = 0;
  Indices firsts;  // each factor's first effect. A group's effects are adjacent
  Vector mean;
  Arrow covariance;
  Vector multipliers;  // for `inverse_entry`; empty with one factor, which needs none
  Vector ridges = {};  // of the factors of a Crossing
};

// Both functions take a shape for each factor, and the penalty rows at their strengths.
struct GroupSolver {
  std::function<Derivatives(const Shapes&, const Matrix&)> differentiate;
  std::function<Estimates(const Shapes&, const Matrix&)> estimate;
  double flops;  // of one call, roughly
};

// The solvers borrow the design.
GroupSolver one_factor(const WhitenedDesign& design);
GroupSolver several_factors(const WhitenedDesign& design);
GroupSolver crossed_intercepts(const WhitenedDesign& design);

}  // namespace bayeslin::hierarchical
