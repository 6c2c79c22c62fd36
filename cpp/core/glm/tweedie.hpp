// Amounts that may be zero: a Poisson number of gamma amounts, with the variance φμᵖ for 1 < p < 2.
//
// The density of a positive y is a sum over that number j, whose terms are largest near
// y²⁻ᵖ / ((2 - p)φ) (Dunn and Smyth, "Series evaluation of Tweedie exponential dispersion model
// densities", 2005).
#pragma once

#include "core/glm/likelihood.hpp"

namespace bayeslin::glm {

struct TweedieRows {
  Vector eta, y, frequencies;
  // With group terms, the likelihood is Laplace's. The first is the effects' penalty on the
  // deviance. The second has each row's variance and skew (groups/fit.hpp), over φ.
  double effect_squares = 0;
  Matrix effects = {};
};

// Returns the family with the dispersion of greatest likelihood for these rows, and if
// `learns_power`, with that power too. The link is the logarithm.
Family fitted_tweedie(Family family, const TweedieRows& rows, bool learns_power);

}  // namespace bayeslin::glm
