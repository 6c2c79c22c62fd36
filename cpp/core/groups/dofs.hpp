// The degrees of freedom of a row's mean. variance_errors.hpp derives them.
#pragma once

#include "core/groups/fit.hpp"

namespace bayeslin::hierarchical {

// The coefficient of one entry of v in a row's mean. A new group's `effect` is negative.
struct Loading {
  Index effect;
  double value;
};

// With one factor these are exactly Satterthwaite's. With several, the other groups count only
// through their effect on β, since their covariance with a row's groups would take a solve each
// row.
class MeanDofs {
 public:
  explicit MeanDofs(const Fit& fit);  // it is borrowed

  // The mean is fixed · β + Σ loadings · v, and has this variance, over σ². The loadings are those
  // of each factor in turn.
  double operator()(const double* fixed, Index stride, const std::vector<Loading>& loadings,
                    double variance);

 private:
  const Fit& fit_;
  const CovarianceRates& rates_;
  const EffectCovariance& of_effects_;
  Matrix links_;  // Cov(β, v), with a column for each loading
  Vector fixed_, through_fixed_, scratch_, whole_, indirect_, changes_;
};

}  // namespace bayeslin::hierarchical
