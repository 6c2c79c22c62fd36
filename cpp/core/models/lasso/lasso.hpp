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

namespace bayeslin {

struct LassoOptions {
  double l1_ratio = 1;
  bool standardize = false, positive = false;
  Vector penalty_factor;  // f; empty for ones
  Indices unscaled;       // features that `standardize` leaves alone
  double tolerance = 1e-8;
  Index max_rounds = 10'000;  // for each penalty
};

// One point of a path, in the data's own units.
struct LassoFit {
  Indices features;  // those that are not zero
  Vector coef;
  double intercept = 0;
  // Checked against every feature, and relative to the objective with no penalised feature in use.
  double gap = 0;
  Index rounds = 0;
};
using LassoPath = std::vector<LassoFit>;

// Rows are borrowed, and sparse X should be stored by columns. One problem serves any number of
// paths, but one at a time.
class LassoProblem {
 public:
  LassoProblem(const Moments& moments, bool fit_intercept);
  LassoProblem(const Data& data, bool fit_intercept);

  Index features() const;

  // The smallest penalty at which no penalised feature is used.
  double largest_alpha(Index target, const LassoOptions& options);

  // `count` penalties, evenly spaced in their logarithm, from the largest down to `eps` times it.
  Vector grid(Index target, const LassoOptions& options, Index count, double eps);

  // The fits at `alphas`, which must not rise. `start` is empty, or coefficients to start from.
  LassoPath path(Index target, const Vector& alphas, const LassoOptions& options,
                 const Vector& start);

 private:
  std::variant<GramColumns, DenseColumns, SparseColumns> design_;
};

// The weighted mean squared error of each fit on held-out rows.
Vector held_out_errors(const LassoPath& path, Index target, const Moments& moments);
Vector held_out_errors(const LassoPath& path, Index target, const Data& data);

}  // namespace bayeslin
