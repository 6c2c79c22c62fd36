// The sufficient statistics of a linear model: counts, means and centred cross-products of [X, y].
//
// Two sets merge as S = S₁ + S₂ + (W₁W₂ / W) δδᵀ, where δ is the difference of their means (Chan,
// Golub and LeVeque, "Updating formulae and a pairwise algorithm for computing sample variances",
// 1979).
#pragma once

#include <memory>

#include "core/base/limits.hpp"
#include "core/data/scales.hpp"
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

  // No fit needs one target's products with another, and for many targets those would be nearly all
  // the work. Precise moments can leave them out: F then has at most features + 1 rows.
  bool targets_apart = false;

  struct KnownProducts {  // of the first rows of F
    std::shared_ptr<const Matrix> matrix;
  };
  std::shared_ptr<KnownProducts> known_products = std::make_shared<KnownProducts>();

  Scaling scaling = {};

  static Moments empty(Index features, Index targets, bool precise);

  Index columns() const { return features + targets; }
  double count() const { return scaling ? scaling.count : weight; }  // of rows, by frequency
  Index full_height() const { return targets_apart ? features + 1 : columns(); }
  Matrix scatter() const;

  // Adds the rows behind `other`. The result is precise if both are.
  void merge(const Moments& other) { merge_onto(*this, other); }
  Moments merged(const Moments& other) const;

  // Returns FFᵀ over the features, for wide moments. It is cached, and a merge passes it on, so
  // that only the products of new rows are ever formed.
  std::shared_ptr<const Matrix> row_products() const;

  // Returns the moments of other feature columns: entry j of `sources` is the column that becomes
  // feature j, or -1 for a column of zeros.
  Moments with_features(const Indices& sources) const;

  // Refuses a job for which `rows` rows of these second moments would not fit in memory.
  void require_room(Index rows) const;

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
    field("targets_apart", targets_apart, false);
    field("scaling", scaling, Scaling());
  }

 private:
  // Sets these moments to the merge of `before` and `other`. On entry they are `before`, or a copy
  // of it that may lack its precise factor.
  void merge_onto(const Moments& before, const Moments& other);
};

// A column that varies by too little for its squares to be held has a scatter of this or more, and
// below kSmallestScatter. That tells it from a constant one.
inline constexpr double kTraceOfScatter = std::numeric_limits<double>::denorm_min();
inline constexpr double kSmallestScatter = 1e-304;

// A fit holds about this many matrices of the size of the second moments at once.
inline constexpr double kWorkingCopies = 6;

}  // namespace bayeslin
