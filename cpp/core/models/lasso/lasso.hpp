// The elastic net: RSS / 2n + alpha (l1_ratio Σ f|w| + ½ (1 - l1_ratio) Σ f w²), along a path.
//
// With the others fixed, the best w[j] is its least-squares value, moved towards zero by its
// penalty (Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear models via
// coordinate descent", 2010). Few features are ever used, so each penalty is solved on a working
// set, and then checked against every feature by the duality gap (Massias, Gramfort and Salmon,
// "Celer", 2018).
#pragma once

#include <variant>

#include "core/models/lasso/designs.hpp"
#include "core/models/lasso/path.hpp"
#include "core/models/lasso/used_columns.hpp"
#include "core/moments/profile.hpp"

namespace bayeslin {

// Rows are borrowed, and sparse X should be stored by columns. One problem serves any number of
// paths, but one at a time.
class LassoProblem {
 public:
  LassoProblem(const Moments& moments, bool fit_intercept);
  LassoProblem(const Data& data, bool fit_intercept);

  Index features() const;
  Profile profile() const;

  // Returns the smallest penalty at which no penalised feature is used.
  double largest_alpha(Index target, const LassoOptions& options);

  // Returns `count` penalties, evenly spaced in their logarithm, from the largest down to `eps`
  // times it.
  Vector grid(Index target, const LassoOptions& options, Index count, double eps);

  // Returns the fits at `alphas`, which must not rise. `start` is empty, or coefficients to start
  // from.
  LassoPath path(Index target, const Vector& alphas, const LassoOptions& options,
                 const Vector& start);

 private:
  LassoOptions for_design(LassoOptions options) const;

  std::shared_ptr<const UsedColumns> used_;  // of sparse X, whose design has only these
  std::variant<GramColumns, DenseColumns, SparseColumns> design_;
};

}  // namespace bayeslin
