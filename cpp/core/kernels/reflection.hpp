// The Householder reflection that gathers a vector into its first entry (Golub and Van Loan,
// Matrix Computations, section 5.1).
#pragma once

#include "core/base/limits.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {

// I - tau vvᵀ, with v = (1, below), sends the vector to (result, 0, ..., 0). The result's sign is
// the opposite of the first entry's, so that forming v cancels nothing.
struct Reflection {
  double tau, result;

  // Makes the reflection for the vector (top, below), and replaces `below` by the rest of v. If
  // `below` is zero already, tau is zero and the result is `top`.
  static Reflection make(double top, double* below, Index count);

  // Reflects another vector in place.
  void apply(const double* below, Index count, double& its_top, double* its_below) const {
    const double step = tau * (its_top + dot(below, its_below, count));
    its_top -= step;
    add_multiple(-step, below, count, its_below);
  }
};

// The Euclidean norm, safe from overflow and underflow.
double safe_norm(const double* values, Index count);

}  // namespace bayeslin
