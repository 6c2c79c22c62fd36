// The linear solve behind least squares, ridge and the Bayesian fits: w = (P + XᵀX)⁻¹Xᵀy.
//
// Columns are first scaled to unit norm, which is nearly the best conditioning that any scaling
// gives (van der Sluis, 1969). Plain moments then take a Cholesky factor, and lose digits as κ².
// Precise ones take a QR factor of the prior's root stacked on the rows, and lose them as κ
// (Higham, Accuracy and Stability of Numerical Algorithms, chapter 20). Only if κ is too large are
// columns pivoted.
#pragma once

#include <optional>

#include "core/solve/precision.hpp"
#include "core/solve/system.hpp"

namespace bayeslin {

// Estimated relative errors, and what to do about them.
struct Accuracy {
  double coef = 0, noise = 0;

  static constexpr double kWorthSecondPass = 1e-8;  // half the digits are gone
  static constexpr double kTrustedCoef = 2e-5;      // the digits that a summary prints are right
  static constexpr double kTrustedNoise = 1e-3;     // far below the noise's own uncertainty

  // Returns whether precise moments are worth a second pass, if the rows can be read again.
  bool wants_more_digits() const { return std::max(coef, noise) > kWorthSecondPass; }
  bool trusts_coef() const { return coef < kTrustedCoef; }
  bool trusts_noise() const { return noise < kTrustedNoise; }

  template <class Archive>
  void fields(Archive& field) {
    field("coef", coef);
    field("noise", noise);
  }
};

struct Solution {
  std::shared_ptr<Precision> precision;
  Matrix coef;         // of least norm, if A is singular
  Vector rss;          // never below its own rounding error, so never zero
  Vector penalty;      // wᵀPw
  Vector noise_error;  // the relative error of rss
  double error = 0;    // the relative error of coef
};

class Solver {
 public:
  explicit Solver(System system) : system_(std::move(system)) {}

  const System& system() const { return system_; }

  // Solves for `count` targets from `first`. The prior's mean is not used: subtract its fit from
  // the system first. A wide system meets no d x d matrix if P is zero, or diagonal and positive.
  Solution solve(const Prior& prior, Index first, Index count);

  // A wide system, with its columns divided by `scale`, in an orthonormal basis of its rows. It is
  // kept for as long as the scales asked for are multiples of one another.
  struct Subspace {
    Vector scale;
    Matrix basis;
    System system;
  };
  const Subspace& subspace(const Vector& scale);

 private:
  System system_;
  std::optional<Subspace> subspace_;
};

// Refuses coefficients that have overflowed.
void require_finite_coef(const MatrixView& coef);

}  // namespace bayeslin
