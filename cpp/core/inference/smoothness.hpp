// Learning how smooth each of several curves is, by maximising the evidence.
//
// Each curve's coefficients share one penalty, and so may the other features, once standardised.
// With ρ the logarithms of the penalties, m the sizes of the groups, and A and Q as in
// evidence.hpp,
//     -2 ln p(y) = ln |A| - Σ mρ + (Q / σ², or N ln Q if the noise is learned) + a constant.
// Let M = P^½ A⁻¹ P^½, u = P^½ w, and c = 1 / σ² = N / Q. The slope for group g is c‖u_g‖² - γ_g,
// where γ_g = m - tr M_gg counts the coefficients that the data decides. The curvatures are
//     δ_gh (tr M_gg + c‖u_g‖²) - ‖M_gh‖² - 2c u_gᵀM_gh u_h - [c²‖u_g‖²‖u_h‖² / N].
// A few steps that multiply each penalty by γ_g / c‖u_g‖² come near the peak (Wood and Fasiolo,
// "A generalized Fellner-Schall method for smoothing parameter optimization", 2017), and Newton's
// method ends on it.
#pragma once

#include <utility>

#include "core/inference/evidence.hpp"

namespace bayeslin {

// The first feature of each curve that is penalised, and how many there are.
using Curves = std::vector<std::pair<Index, Index>>;

// The other features have the diagonal Λ₀ of `stated`. Or if `scale` has their standard_norms,
// they have an isotropic prior that is learned too. With penalties to start `from`, it does not go
// far below them: for a system that was found by subtracting those, and has lost digits.
PriorSearch::Result search_smoothness(Solver& solver, Index target, const Curves& curves,
                                      const Prior& stated, const Vector& scale,
                                      std::optional<double> noise, const Vector& from = {});

}  // namespace bayeslin
