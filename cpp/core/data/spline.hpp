// Cubic splines, held as their values at the knots.
//
// With spacings h, the second derivatives γ at the knots follow from the values f by Bγ = Df, where
// a row of D is (1/h₋, -1/h₋ - 1/h₊, 1/h₊) and a row of B is (h₋/6, (h₋ + h₊)/3, h₊/6). The
// roughness is then ∫f″² = γᵀBγ = fᵀDᵀB⁻¹Df (Green and Silverman, Nonparametric Regression and
// Generalized Linear Models, chapter 2). A natural spline has γ = 0 at its ends, and goes on from
// them as a straight line. A cyclic one has no ends.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

class Spline {
 public:
  static constexpr Index kMostKnots = 200, kPadding = 8;

  // Column j of `values` is function j at the knots. A `period` of zero means that the spline is
  // not cyclic.
  Spline(const Vector& knots, double period, const Matrix& values);

  // Returns a basis of the penalised splines, in which the roughness is a multiple of the sum of
  // the squared coefficients: the eigenvectors of DᵀB⁻¹D, smoothest first, each over the root of
  // its eigenvalue. At the knots they are orthogonal to one another, and to all that has no
  // roughness.
  static Matrix bends(const Vector& knots, double period);

  // Returns the functions' derivatives in x.
  Spline derivative() const;

  Index width() const { return width_; }
  Index padded_width() const { return pieces_.rows() / 4; }

  // Writes every function at x, and then zeros up to the padded width.
  void evaluate(double x, double* out) const;

 private:
  Vector ends_;  // of the intervals
  double period_;
  Index width_;

  // Column i is the cubic for an x that is at or beyond i of the pieces' ends. It has the
  // coefficients of 1, t, t² and t³, where t = (x - origins[i]) scales[i].
  Matrix pieces_;
  Vector origins_, scales_;
};

}  // namespace bayeslin
