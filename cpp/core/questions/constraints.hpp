// A posterior under signs and shapes, which say that A c ≥ 0 for some of the coefficients, c.
//
// Under a sign, the free posterior is cut off at zero. To do the same for a shape would leave no
// chance of a flat stretch, and so tilt every plateau. So each draw of a free curve is moved to the
// nearest curve that has the shape, in the posterior's own metric (Lin and Dunson, "Bayesian
// monotone regression using Gaussian process projection", 2014).
//
// Given c, the other parameters are Gaussian. So the model is fitted again with c pinned at its
// mean, which also gives the noise and any group variances that go with that mean. The spread of
// the draws of c is then added.
#pragma once

#include "core/posterior/posterior.hpp"

namespace bayeslin {

struct Constrained {
  Indices features;  // those of c
  Vector mean;       // of c
  Matrix draws;      // of c less its mean, as columns
  Matrix link;       // how the parameters move with c
  Vector free_mean;  // of c without its constraints
  Matrix free_root;  // of its covariance then
  Index signs = 0;   // so many of c have signs, and the rest are curves

  // `bounds` is A, which is square, and `inverse` is its inverse. The first `signs` of c have
  // signs, and the rest are curves.
  static Constrained of(const Posterior& free, Indices features, Index signs, const Matrix& bounds,
                        const Matrix& inverse, double dof);

  // Returns the pinned posterior with the covariance of the whole, and with the free one's prior.
  Posterior joined(Posterior pinned, const Posterior& free) const;

  // These are for sums of the parameters. Each row of `loadings` is a sum's weights times `link`.
  // The first returns the deviation that c gives each sum.
  Vector deviations(const MatrixView& loadings) const;
  // Returns four columns: the central interval that leaves `tail` on each side, the chance of
  // being above zero, and the t statistic that the sum had without the constraints. The Gaussian
  // part of each std is multiplied by its entry of `widths`, which makes its quantile a
  // Student-t's.
  Matrix intervals(const MatrixView& loadings, const VectorView& means, const VectorView& stds,
                   const VectorView& widths, double tail) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("features", features);
    field("mean", mean);
    field("draws", draws);
    field("link", link);
    field("free_mean", free_mean);
    field("free_root", free_root);
    field("signs", signs);
  }
};

}  // namespace bayeslin
