// Automatic relevance determination: a prior precision for each feature, from the evidence.
//
// Let s and q be a feature's products with itself and with y, and Q the penalised RSS, once the
// other features have been swept out. With penalty a, and v = a / (a + s), the feature's part in
// minus twice the log evidence is
//     -ln v + N ln(Q - (1 - v) q² / s)       for learned noise, and
//     -ln v + v q² / (s σ²)                  for known noise.
// Each has its least value in closed form, which is at v = 1, an infinite penalty, unless the
// feature explains more than noise would (Tipping and Faul, "Fast marginal likelihood maximisation
// for sparse Bayesian models", 2003). The search makes the best such change until none is left.
//
// The evidence has many peaks. So the search is run from no features, from all of them, and from
// where MacKay's iteration leads from weak and strong priors. The highest end is kept.
#pragma once

#include <optional>

#include "core/posterior/posterior.hpp"

namespace bayeslin {

struct Relevance {
  // An irrelevant feature has a finite penalty, which leaves it no effect on any digit.
  Prior prior;
  Indices mask;  // 1 for a relevant feature, and otherwise 0
  double effective = 0;
  bool wants_precise = false;  // features were too nearly dependent for plain moments to tell

  // Makes the irrelevant coefficients exactly zero, and adds the search's doubts to the solve's.
  void apply_to(Solution& solution) const;
};

Relevance learn_relevance(const System& system, Index target, std::optional<double> noise);

// The search keeps features that fit the noise by chance, so the residuals are too small and the
// intervals too narrow. The features that it shrinks most are the ones that it nearly left out, and
// Σ (1 - γ) over those kept measures that. Where the sum is large beside the noise's degrees of
// freedom, this takes it from them, by a rule that was set by simulation. It refuses a fit that has
// kept so many, of so many, that no such rule holds. `free` is the N above.
void allow_for_selection(Posterior& posterior, double free);

}  // namespace bayeslin
