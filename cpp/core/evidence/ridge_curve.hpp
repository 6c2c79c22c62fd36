// Everything that the evidence needs from a ridge fit, at O(d) for each penalty.
//
// If X = U B Vᵀ with B bidiagonal, ridge on X is ridge on B, and 2d rotations fold √a I into B
// (Eldén, "Algorithms for the regularization of ill-conditioned least squares problems", 1977).
#pragma once

#include "core/solve/system.hpp"

namespace bayeslin {

// The system, with its columns divided by `scale` and each target by its norm, reduced once to a
// bidiagonal matrix. That takes a fraction of the work of an eigendecomposition.
class RidgeCurve {
 public:
  RidgeCurve(const System& system, const Vector& scale);

  struct Point {
    double objective;  // Q = RSS + a‖w‖²
    double penalty;    // a‖w‖²
    double log_det;    // Σ ln(1 + eᵢ / a), over the eigenvalues of XᵀX
    double effective;  // γ = Σ eᵢ / (eᵢ + a)
  };
  Point at(double a, Index target) const;

  Index size() const { return diagonal_.size(); }

  // Below this, rounding in the system outweighs the penalty.
  double smallest_penalty() const {
    constexpr double kSmallestOnRows = 1e-20, kMargin = 100;
    return std::max(kSmallestOnRows, kMargin * shift_);
  }

 private:
  void reduce_gram(Matrix gram);
  void reduce_rows(Matrix rows);

  // BᵀB is similar to XᵀX + shift I, and ‖y - Xw‖² + shift ‖w‖² = unexplained + ‖right - Bw‖².
  Vector diagonal_, above_, unexplained_;
  Matrix right_;
  double shift_ = 0;
};

}  // namespace bayeslin
