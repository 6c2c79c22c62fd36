// A = P + XᵀX, factored: the posterior precision of the coefficients, times the noise variance.
#pragma once

#include <memory>

#include "prior.hpp"

namespace bayeslin {

// One of three forms, each around an upper-triangular `root` R.
//   full:       A = RᵀR.
//   deficient:  A is singular. RᵀR is its block for the `kept` columns, and each `dropped` column
//               is the kept ones times a column of `dependence`.
//   subspace:   for wide data. With S = diag(scale) and Q = basis, orthonormal and d x n,
//               A = S (Q RᵀR Qᵀ + complement (I - QQᵀ)) S.
struct Precision {
  Matrix root;

  Indices kept, dropped;
  Matrix dependence;
  // A centred row is within the span of the data if it misses dependence j by no more than
  // slack[j] + slack_per_leverage[j] √leverage.
  Vector slack, slack_per_leverage;

  Vector scale;
  Matrix basis;
  double complement = 0;

  bool is_deficient() const { return !dropped.empty(); }
  bool is_subspace() const { return scale.size() > 0; }
  Index size() const { return is_subspace() ? scale.size() : root.cols() + length(dropped); }
  Index rank() const { return size() - length(dropped); }
  double log_det() const;

  // R⁻¹, formed on first use.
  const Matrix& whitener() const;

  // F with FᵀF = A: square, and triangular unless the form is deficient.
  Matrix dense_root() const;

  // The diagonal of √(A⁻¹); infinite for a coefficient that the data does not determine.
  Vector deviations() const;

  // T z for some T with TTᵀ = A⁻¹, for each column z. The form may not be deficient.
  Matrix colour(const Matrix& normals) const;

  // γ = tr(A⁻¹XᵀX), given the P that went into A.
  double effective_coefficients(const Prior& prior) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("root", root);
    field("kept", kept);
    field("dropped", dropped);
    field("dependence", dependence);
    field("slack", slack);
    field("slack_per_leverage", slack_per_leverage);
    field("scale", scale);
    field("basis", basis);
    field("complement", complement);
  }

 private:
  mutable std::shared_ptr<const Matrix> whitener_;
};

}  // namespace bayeslin
