// The search for the Γ of least criterion.
//
// Each step is taken in the eigenvectors of Γ, largest first, where Λ = D is diagonal. It moves to
// D + Δ, with Δ lower triangular. That needs no bounds: a variance of zero, or a correlation of ±1,
// is an ordinary minimum in Δ, and a false one is a saddle, which a trust region leaves. With G the
// gradient in Γ, the criterion changes by 2 tr(GΔD) + tr(GΔΔᵀ) and by a term in the Hessian in Γ,
// for which the average information stands in until it proves too rough.
//
// Far from the answer, Γ is instead multiplied by the ratio of the gradient's two parts, which
// crosses orders of magnitude at once, and then takes Newton's steps itself. The criterion of a
// small problem may have several minima, so those are searched from several starts.
#pragma once

#include "core/models/hierarchical/criterion.hpp"

namespace bayeslin::hierarchical {

struct Minimum {
  Shapes shapes;
  double value = kInfinity;
  double remaining = kInfinity;  // how much lower the criterion may still be nearby
  Index evaluations = 0;
  Index undetermined = -1;  // a factor with a variance that the criterion does not depend on
};

Minimum minimise(const Design& design, const Criterion& criterion, Index most_steps);

}  // namespace bayeslin::hierarchical
