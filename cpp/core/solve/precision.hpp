// A = P + XᵀX, factored: the posterior precision of the coefficients, times the noise variance.
#pragma once

#include <memory>
#include <variant>

#include "core/base/lazy.hpp"
#include "core/solve/prior.hpp"

namespace bayeslin {

// An upper-triangular `root` R, and the form that says what it is the root of.
struct Precision {
  // A = RᵀR.
  struct Full {};

  // A is singular. RᵀR is its block for the `kept` columns, and each `dropped` column is the kept
  // ones times a column of `dependence`.
  struct Deficient {
    Indices kept, dropped;
    Matrix dependence;
    // A centred row is within the span of the data if it misses dependence j by no more than
    // slack[j] + slack_per_leverage[j] √leverage.
    Vector slack, slack_per_leverage;
  };

  // This form is for wide data. With S = diag(scale) and Q = basis, orthonormal and d x n, A = S (Q
  // RᵀR Qᵀ + complement (I - QQᵀ)) S.
  struct Subspace {
    Vector scale;
    Matrix basis;
    double complement = 0;
  };

  Matrix root;
  std::variant<Full, Deficient, Subspace> form;

  const Deficient* deficient() const { return std::get_if<Deficient>(&form); }
  const Subspace* subspace() const { return std::get_if<Subspace>(&form); }
  Indices dropped() const { return deficient() ? deficient()->dropped : Indices(); }
  Index rank() const { return subspace() ? subspace()->scale.size() : root.cols(); }
  Index size() const { return rank() + (deficient() ? length(deficient()->dropped) : 0); }
  double log_det() const;

  // Returns R⁻¹, which is computed on first use.
  const Matrix& whitener() const;

  // Returns F with FᵀF = A. It is square, and triangular unless the form is deficient.
  Matrix dense_root() const;

  // Returns the roots of the diagonal of A⁻¹. They are infinite for coefficients that the data does
  // not determine.
  Vector deviations() const;

  // Returns T z for some T with TTᵀ = A⁻¹, for each column z. The form may not be deficient.
  Matrix correlate_normals(const Matrix& normals) const;

  double squared_norm(const Vector& v) const;  // vᵀAv

  // Returns γ = tr(A⁻¹XᵀX), given the P that went into A.
  double effective_coefficients(const Prior& prior) const;

  void validate() const;

  // The fields of every form are saved side by side, and those of the others are empty.
  template <class Archive>
  void fields(Archive& field) {
    Deficient singular = deficient() ? *deficient() : Deficient();
    Subspace none;
    Subspace& wide = subspace() ? *std::get_if<Subspace>(&form) : none;
    field("root", root);
    field("kept", singular.kept);
    field("dropped", singular.dropped);
    field("dependence", singular.dependence);
    field("slack", singular.slack);
    field("slack_per_leverage", singular.slack_per_leverage);
    field("scale", wide.scale);
    field("basis", wide.basis);
    field("complement", wide.complement);
    if constexpr (Archive::kLoads) choose_form(std::move(singular), std::move(wide));
  }

 private:
  void choose_form(Deficient singular, Subspace wide);

  Lazy<Matrix> whitener_;
};

}  // namespace bayeslin
