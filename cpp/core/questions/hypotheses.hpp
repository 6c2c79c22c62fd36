// Tests of several estimates together, and the intervals that come of inverting them.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Returns Wald's χ² for the hypothesis that all the estimates are zero. TTᵀ is their covariance,
// where T is `root`. It is NaN if that is singular.
double wald_chi_square(const Vector& estimates, const Matrix& root);

// Returns the `count` principal directions of that covariance as rows, the widest first.
Matrix principal_directions(const Matrix& root, Index count);

// The hypothesis that n = b d, for two vectors of estimates. With one entry each, its interval is
// Fieller's (1954) for a ratio. For the instruments' effects on y and on x, it is Anderson and
// Rubin's (1949). Both hold however near to zero d is.
struct Ratio {
  Vector numerator, denominator;
  Matrix of_numerator, of_sum, of_denominator;  // the covariances of n, n + d and d

  double chi_square(double b) const;

  // Returns the ends of the smallest interval that holds zero, and every b whose χ² is at most
  // `critical`. Both are infinite if d may be zero.
  std::pair<double, double> bounds(double critical) const;
};

}  // namespace bayeslin
