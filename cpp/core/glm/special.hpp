// The functions that likelihoods need beyond the exponential. All are safe on any thread.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin::glm {

// For positive arguments. The last three have their leading terms taken off, so that differences
// of large arguments keep their digits.
double log_gamma(double x);
double stirling_rest(double x);  // ln Γ(x) - (x - ½) ln x + x - ½ ln 2π
double digamma_rest(double x);   // ψ(x) - ln x
double trigamma_rest(double x);  // ψ′(x) - 1 / x

// Gauss's rule for the mean of a function of a standard normal.
struct NormalRule {
  Vector nodes, weights;
};
NormalRule normal_rule(Index size);

}  // namespace bayeslin::glm
