// The one search, over all the variances of a criterion together.
//
// Each step is taken in the eigenvectors of a variance Γ, largest first, where Λ = D is diagonal.
// It moves to D + Δ, with Δ lower triangular. That needs no bounds: a variance of zero, or a
// correlation of ±1, is an ordinary minimum in Δ, and a false one is a saddle, which a trust region
// leaves. With G the gradient in Γ, the criterion changes by 2 tr(GΔD) + tr(GΔΔᵀ) and by a term in
// the Hessian in Γ. For group terms, the average information stands in for that Hessian until it
// proves too rough. A penalty stays within its limits, because a solver needs a finite strength.
//
// Far from the answer, Γ is instead multiplied by the ratio of the gradient's two parts, which
// crosses orders of magnitude at once (Wood and Fasiolo, "A generalized Fellner-Schall method for
// smoothing parameter optimization", 2017), and then takes Newton's steps itself.
#pragma once

#include "core/evidence/criterion.hpp"

namespace bayeslin::evidence {

// Nobody waits for an evaluation of this cost, so such a search can afford several starts.
inline constexpr double kCheapFlops = 3e6;

inline constexpr double kClearlyLower = 1e-7;  // of two minima

struct Minimum {
  Shapes shapes;
  double value = kInfinity;
  double remaining = kInfinity;  // how much lower the criterion may still be nearby
  Index evaluations = 0;
  Index undetermined = -1;  // a group term with a variance that the criterion does not depend on

  // The last point that the search evaluated, which is at most a short step from `shapes`.
  Shapes evaluated = {};
  Evaluation evaluation = {};
};

// The criterion may have several minima. This is the lowest that the starts lead to.
Minimum minimise(const Criterion& criterion, std::vector<Shapes> starts, Index most_steps);

// Returns the Hessian in these entries of Δ, at the last point that was evaluated. If it `is_exact`
// it takes an evaluation for each entry, and otherwise it rests on the average information.
Matrix hessian_at(const Criterion& criterion, const Minimum& minimum, const Indices& entries,
                  bool is_exact);

// A penalty that has removed its term, or that covers nearly dependent features, may hide a higher
// peak at a far weaker strength. This searches again from there, and returns the better end.
Minimum try_weak_penalties(const Criterion& criterion, Minimum minimum, Index most_steps);

// Lowers a shared penalty that shrinks by more than terms/shrinkage.hpp allows, holds it there, and
// searches the other variances again.
Minimum limit_shrinkage(Criterion& criterion, Minimum minimum, Index most_steps);

}  // namespace bayeslin::evidence
