// Measures of predictions: R², and the bias-variance decomposition.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

// Returns the mean over targets of 1 - RSS / TSS, where data.x holds the predictions of data.y. A
// constant target scores 1 if it is predicted exactly, and 0 if not.
double r_squared(const Data& data);

// Accumulates over training sets. Each result is a mean over the test points and targets.
class BiasVariance {
 public:
  BiasVariance(Vector truth, double noise_variance);

  // Adds the predictions of one fit. `normals` holds standard normals from which its noisy targets
  // are made.
  void add(const VectorView& predictions, const VectorView& normals);

  double bias2() const { return (mean_ - truth_).squaredNorm() / double(truth_.size()); }
  double variance() const { return scatter_ / (count_ * double(truth_.size())); }
  double expected_loss() const { return loss_ / (count_ * double(truth_.size())); }

 private:
  Vector truth_, mean_;
  double deviation_, count_ = 0, scatter_ = 0, loss_ = 0;
};

}  // namespace bayeslin
