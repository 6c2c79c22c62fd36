#include "core/models/scores.hpp"

#include "core/data/checks.hpp"

namespace bayeslin {

double r_squared(const Data& data) {
  if (data.x.columns() != data.y.columns()) {
    refuse("y has ", data.y.columns(), " targets, but the model predicts ", data.x.columns());
  }
  check_rows(Data{data.y, data.y, data.weight}, 0, data.rows());
  const Matrix predicted = data.x.to_matrix(), actual = data.y.to_matrix();
  Vector shares(data.rows());
  data.weights(0, data.rows(), shares.data());
  if (!(shares.sum() > 0))
    refuse("there is nothing to score: no rows, or sample_weight is zero for all");
  shares /= shares.sum();
  Index anchor = 0;
  shares.maxCoeff(&anchor);
  const Vector roots = shares.cwiseSqrt();
  double total = 0;
  for (Index t = 0; t < actual.cols(); ++t) {
    Vector centred = actual.col(t).array() - actual(anchor, t);
    centred.array() -= shares.dot(centred);
    const double deviation = centred.cwiseProduct(roots).stableNorm();
    const double miss = (actual.col(t) - predicted.col(t)).cwiseProduct(roots).stableNorm();
    total += deviation > 0 ? 1 - square(miss / deviation) : miss == 0;
  }
  return total / double(actual.cols());
}

BiasVariance::BiasVariance(Vector truth, double noise_variance)
    : truth_(std::move(truth)),
      mean_(Vector::Zero(truth_.size())),
      deviation_(std::sqrt(noise_variance)) {}

void BiasVariance::add(const VectorView& predictions, const VectorView& normals) {
  if (predictions.size() != truth_.size() || normals.size() != truth_.size()) {
    refuse("the predictions do not match truth");
  }
  ++count_;
  scatter_ += (1 - 1 / count_) * (predictions - mean_).squaredNorm();
  mean_ += (predictions - mean_) / count_;
  loss_ += (truth_ + deviation_ * normals - predictions).squaredNorm();
}

}  // namespace bayeslin
