// The back end for the commonest model: one learned penalty a, on all the standardised features.
//
// The criterion is that of criterion.hpp. Its slope in ln a is a‖w‖² / σ² - γ, where γ counts the
// coefficients that the data decides. The ridge curve gives that in O(d) for any a, so the whole
// range is searched: each peak is bracketed and found as a root, and the best is kept. It
// stays within the limits of terms/shrinkage.hpp.
#pragma once

#include "core/evidence/dense.hpp"
#include "core/evidence/ridge_curve.hpp"

namespace bayeslin::evidence {

class OnePenalty {
 public:
  // `scale` is the features' standard_norms.
  OnePenalty(Solver& solver, Vector scale);

  LearnedPrior learn(Index target, const Priors& priors) const;

 private:
  const System& system_;
  Vector scale_;
  RidgeCurve curve_;
};

}  // namespace bayeslin::evidence
