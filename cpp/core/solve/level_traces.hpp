// The determinant and the traces of S⁻¹ that the evidence of crossed group effects needs.
//
// Where S is too large to invert, they are estimated from probes: vectors z of random signs, which
// are the same for every call. Scale S to I - N, so that N has a zero diagonal. Then
//
//   (I - N)⁻¹ = I + N + N (I - N)⁻¹ N   and   ln (I - N) = -N + N g(I - N) N,
//
// with g(λ) = (ln λ + 1 - λ) / (1 - λ)². The first terms have known traces, so only the last, which
// are small, carry any noise. One solve from Nz gives the first of them, and its step lengths give
// the second by Gauss quadrature (Ubaru, Chen and Saad, 2017; Kündig and Sigrist, 2025).
//
// The mean of a factor's effects is barely determined, and would be most of the noise. So each
// factor has one probe along its mean, and the random ones are made orthogonal to those.
#pragma once

#include "core/solve/crossed.hpp"

namespace bayeslin {

struct LevelTraces {
  double log_det = 0;  // ln |S| less the logarithms of its places' ridges
  double error = 0;    // of that, at three standard errors
  Vector decided;      // for each place: 1 less its ridge times its entry of S⁻¹
  Vector of_shares;    // for each first level: cᵀS⁻¹c, where its effect moves by -cᵀ the others
};

// Only the sums over each factor's levels are accurate. Every ridge must be positive.
LevelTraces probed_traces(const LevelEquations& equations, CrossedSolver& solver);

}  // namespace bayeslin
