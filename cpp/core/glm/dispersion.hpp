// Whether the rows vary as their family says, judged by Pearson's residuals r on a sample.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin::glm {

// The variance of a row is the family's times constant + slope × size, where a row's size is its
// mean, or for a binomial its trials less one. A slope is what a hidden gamma or beta factor gives.
struct Dispersion {
  double constant = 1, slope = 0;
  bool departs = false;

  // `squares` are r² / φ, each over one less its leverage. `mean_square` is their mean over all the
  // rows, and the family is right in that respect if it is within chance of 1.
  static Dispersion of(const Vector& squares, const Vector& sizes, const Vector& eta,
                       const Vector& frequencies, double mean_square);
};

// Returns the φ of greatest likelihood for gamma rows whose deviance has this mean.
double gamma_dispersion(double mean_deviance);

}  // namespace bayeslin::glm
