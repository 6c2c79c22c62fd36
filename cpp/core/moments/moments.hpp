// The sufficient statistics of a linear model: counts, means and centred cross-products of [X, y].
//
// Two sets merge as S = S₁ + S₂ + (W₁W₂ / W) δδᵀ, where δ is the difference of their means (Chan,
// Golub and LeVeque, "Updating formulae and a pairwise algorithm for computing sample variances",
// 1979).
#pragma once

#include "core/base/limits.hpp"
#include "core/moments/centre.hpp"

namespace bayeslin {

struct Moments {
  Index features = 0, targets = 0, rows = 0;
  double weight = 0;
  Centre mean;

  // Plain moments hold the scatter S = Σ ω (z - mean)(z - mean)ᵀ itself. Precise moments hold a
  // matrix F with FᵀF = S, which keeps twice the digits: the centred rows while there are fewer of
  // them than columns, so that wide data never meets a d x d matrix, and a triangle after that.
  // A column that is constant is exactly zero in either form.
  bool precise = false;
  Matrix second_moments;

  static Moments empty(Index features, Index targets, bool precise);

  Index columns() const { return features + targets; }
  Matrix scatter() const { return scatter_of(second_moments, precise); }

  // Adds the rows behind `other`. The result is precise if both are.
  void merge(const Moments& other);

  // The moments of other feature columns: entry j of `sources` is the column that becomes feature
  // j, or -1 for a column of zeros.
  Moments with_features(const Indices& sources) const;

  // Refuses sums that have overflowed.
  void require_finite() const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("features", features);
    field("targets", targets);
    field("rows", rows);
    field("weight", weight);
    field("mean", mean);
    field("precise", precise);
    field("spread", second_moments);
  }

 private:
  static Matrix scatter_of(const Matrix& second_moments, bool precise);
};

// A column that varies by too little for its squares to be held has a scatter of this or more, and
// below kSmallestScatter. That tells it from a constant one.
inline constexpr double kTraceOfScatter = std::numeric_limits<double>::denorm_min();
inline constexpr double kSmallestScatter = 1e-304;

// A fit holds about this many matrices of the size of the second moments at once.
inline constexpr double kWorkingCopies = 6;

}  // namespace bayeslin
