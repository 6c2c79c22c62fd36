// The criterion of a hierarchical model, and its derivatives.
//
// With y = Xβ + Zu + ε, u ~ N(0, σ²Γ) and V = I + ZΓZᵀ, both β and σ² have closed forms given Γ.
// What is left to minimise is
//
//   ln |V| + [ln |XᵀV⁻¹X|] + ν (1 + ln (2π r² / ν)),     r² = min over β of ‖y - Xβ‖² under V⁻¹,
//
// where REML has the term in brackets and ν = n - p, and ML has ν = n. Γ has one block for all the
// groups of a factor. Its gradient in that block is Σ ZᵀPZ - Σ aaᵀ/σ², over the groups, where
// a = ZᵀV⁻¹(y - Xβ), and P is V⁻¹, less under REML its part along X.
#pragma once

#include <functional>

#include "core/models/hierarchical/arrow.hpp"
#include "core/models/hierarchical/design.hpp"

namespace bayeslin::hierarchical {

// A factor's block of Γ is ΛΛᵀ, with Λ = basis diag(scales). A scale may be zero.
struct Shape {
  Matrix basis;
  Vector scales;

  Matrix root() const { return basis * scales.asDiagonal(); }
};
using Shapes = std::vector<Shape>;

// An entry, with row ≥ column, of a factor's block of Γ in the coordinates of its basis.
struct Entry {
  Index term, row, column;
};
std::vector<Entry> free_entries(const Design& design);

// The derivatives are in the coordinates of each basis too.
struct Evaluation {
  double value = kInfinity;
  std::vector<Matrix> expected, observed;  // Σ ZᵀPZ and Σ aaᵀ/σ², for each factor

  // Over the free entries: the mean of the Hessian and its expectation, in which the costly traces
  // cancel. It is known as the average information.
  Matrix information;

  Matrix gradient(Index term) const { return expected[term] - observed[term]; }

  // Completes an evaluation whose `observed` holds Σ aaᵀ, and whose `information` holds wᵀPw for
  // the vectors w = Z (∂Γ/∂entry) a, with P as under REML.
  void profile(const Design& design, double log_det, double residual);
};

double criterion_value(const Design& design, double log_det, double residual);

// The posterior given Γ, of the effects in units of Λ and then of β. The covariance lacks σ².
struct Estimates {
  double value = kInfinity, residual = 0;
  Indices firsts;  // each factor's first effect. A group's effects are adjacent
  Vector mean;
  Arrow covariance;
  Vector multipliers;  // for `inverse_entry`; empty with one factor, which needs none
};

struct Criterion {
  std::function<Evaluation(const Shapes&)> evaluate;
  std::function<Estimates(const Shapes&)> estimate;
  double flops;  // of one evaluation, roughly
};

// Both borrow the design.
Criterion one_factor(const Design& design);
Criterion several_factors(const Design& design);

}  // namespace bayeslin::hierarchical
