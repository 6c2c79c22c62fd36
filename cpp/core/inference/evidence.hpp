// Learning the prior and the noise by maximising the evidence.
//
// With A = P + XᵀX and Q = RSS + wᵀPw, integrating w out leaves
//     -2 ln p(y) = N ln 2πσ² + ln |A| - ln |P| + Q / σ².
// For P = aI, its slope in ln a is a‖w‖² / σ² - γ, where γ = tr(A⁻¹XᵀX) counts the coefficients
// that the data decides. At a peak, σ² = RSS / (N - γ) (MacKay, "Bayesian interpolation", 1992).
// MacKay iterates these two equations. Here each peak is bracketed and found as a root, and the
// best is kept.
#pragma once

#include "core/inference/ridge_curve.hpp"
#include "core/solve/solve.hpp"

namespace bayeslin {

// ln p(y), with the intercept integrated out under a flat prior of density 1.
double log_evidence(const System& system, const Prior& prior, const Solution& solution,
                    Index column);

// An isotropic prior on the standardised features, and with it the noise unless that is known.
class PriorSearch {
 public:
  // `scale` is the features' standard_norms.
  PriorSearch(Solver& solver, Vector scale);

  struct Result {
    Prior prior;  // at the noise given or found
    double effective;
    // False if the search ended on a limit, where the noise must come from the residuals instead.
    bool fixes_noise;
  };
  Result run(Index target, std::optional<double> noise) const;
  const Vector& scale() const { return scale_; }

 private:
  const System& system_;
  Vector scale_;
  RidgeCurve curve_;
};

// The noise variance for a stated Λ₀: σ² = RSS / (N - γ), where both depend on σ².
double search_noise(Solver& solver, const Prior& prior, Index target);

}  // namespace bayeslin
