// The Gaussian prior on the coefficients, in the form of a ridge penalty.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// The penalty (w - mean)ᵀP(w - mean), with P = Λ₀ noise. A prior as the user states it has noise 1.
struct Prior {
  Vector diagonal;  // of P
  Matrix root;      // rootᵀroot = P, with one row for each positive eigenvalue; empty if diagonal
  Vector mean;
  double noise = 1;
  double log_det = 0;  // of P; minus infinity if it is singular

  // These throw if the precision is not positive semi-definite.
  static Prior from_diagonal(Vector diagonal, Vector mean);
  static Prior from_matrix(const Matrix& precision, Vector mean);
  static Prior isotropic(Index size, double penalty);

  Index size() const { return diagonal.size(); }
  bool is_diagonal() const { return root.size() == 0; }
  Index rank() const { return is_diagonal() ? (diagonal.array() > 0).count() : root.rows(); }

  // Returns the same Λ₀, as a penalty for another noise variance.
  Prior at_noise(double new_noise) const;

  // Returns the sum of vᵀPv over the columns v.
  double quadratic(const MatrixView& columns) const;
  Matrix matrix() const;

  void validate(Index expected) const;
  template <class Archive>
  void fields(Archive& field) {
    field("diagonal", diagonal);
    field("root", root);
    field("mean", mean);
    field("noise", noise);
    field("log_det", log_det);
  }
};

}  // namespace bayeslin
