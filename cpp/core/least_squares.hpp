// Least squares: the posterior under a flat prior, refined against the rows when they are at hand.
#pragma once

#include "posterior.hpp"

namespace bayeslin {

struct LeastSquaresFit {
  std::vector<Posterior> posteriors;  // one for each target, sharing one precision
  bool wants_precise = false;         // plain moments could not give the standard errors' digits
};

// With `data`, the rows behind the moments, the coefficients are refined wherever that gains
// digits or costs next to nothing.
LeastSquaresFit fit_least_squares(const Moments& moments, bool fit_intercept, const Data* data);

// At the maximum-likelihood noise variance, RSS / n.
double log_likelihood(const Posterior& posterior);

}  // namespace bayeslin
