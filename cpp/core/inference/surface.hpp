// Models of how the location and the scale of residuals vary with x.
//
// A surface is additive: a broken line in the fitted value, with knots at its deciles, plus a line
// in each feature that may bend at the feature's mean, plus an effect for each level. It is a ridge
// fit on that basis, standardised, with the penalty of largest evidence. So it depends on no units,
// and it is flat unless the rows say otherwise.
//
// A scale is a gamma regression of |r| with a log link. Fisher's scoring steps are then ridge fits
// of η + |r| exp(-η) - 1, all with one Gram matrix (McCullagh and Nelder, Generalized Linear
// Models, chapter 8). Sizes are used rather than squares, which a few far rows would rule.
#pragma once

#include "core/base/errors.hpp"
#include "core/data/rows.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin {

// One or more functions on one basis. Each stays within the range that it had in fitting.
struct Surface {
  Vector origin, coef;  // the fitted value is (x - origin)ᵀcoef
  Vector knots;
  Matrix heights;        // at each knot, for each function
  Matrix slopes, bends;  // of x - origin and of |x - origin|
  Vector low, high;

  Index functions() const { return heights.cols(); }

  // Returns a row for each of `rows`, which holds its fitted value and then the value of each
  // function.
  Matrix at(const Rows& rows) const;

  void validate(Index features, Index count) const;
  template <class Archive>
  void fields(Archive& field) {
    field("origin", origin);
    field("coef", coef);
    field("knots", knots);
    field("heights", heights);
    field("slopes", slopes);
    field("bends", bends);
    field("low", low);
    field("high", high);
  }
};

// Returns the segments of `rows` that have few enough columns for a basis, each with the index of
// its first column.
std::vector<std::pair<Index, Segment>> basis_segments(const Rows& rows);

// Returns how many rows with these columns make a basis of about `cells` numbers.
Index rows_for_basis(const Rows& rows, Index cells);

// Returns a size for residuals that is robust to outliers: the third quartile of their magnitudes.
// In case most are zero, it is at least `least_share` of their mean magnitude.
double typical_size(const Vector& residuals, const Vector& weights, double least_share);

// Adds functions to a surface, from rows that are few enough to hold in a dense basis.
class SurfaceFit {
 public:
  SurfaceFit(const Rows& rows, const Vector& coef, Vector weights);

  // Each returns the function at the rows. With `leaves_out`, a row's value is what the other rows
  // alone would give it: exactly so for a location, and to first order for a scale.
  Vector add_location(const Vector& residuals, bool leaves_out);
  Vector add_log_scale(const Vector& residuals, double typical, bool leaves_out);

  const Surface& surface() const { return surface_; }
  const Vector& fitted() const { return fitted_; }

 private:
  struct Regression {
    double constant = 0, penalty = kInfinity;
    Vector coef, values;
  };
  void fill_basis(const Rows& rows);
  Regression regress(const Vector& target) const;
  Vector leverages_under(double penalty) const;
  Vector add(const Regression& fit, const Vector& target, bool leaves_out);

  Surface surface_;
  Vector weights_, fitted_;
  double total_;

  // The columns are the hat functions of the fitted value, then the features in `straight_`, then
  // those in `bent_`.
  Matrix basis_;
  Indices straight_, bent_;
  Vector means_, factors_;  // by which the columns were centred, and then multiplied
  Spectrum spectrum_;
};

}  // namespace bayeslin
