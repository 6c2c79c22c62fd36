#include "core/data/scales.hpp"

#include "core/data/checks.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

Rows plain_column(const double* values, Index count) {
  Rows rows("noise_scale", count);
  rows.append({reinterpret_cast<const char*>(values), Dtype::f64, 8, 8, 1});
  return rows;
}

void check_scale_values(const Rows& scales, const double* values) {
  const Extent extent = extent_of(values, scales.rows());
  if (extent.sum > 0 && extent.least >= kSmallestScale && extent.largest <= kLargestScale) return;
  for (Index i = 0; i < scales.rows(); ++i) {
    const double s = values[i];
    if (s >= kSmallestScale && s <= kLargestScale) continue;
    if (std::isnan(s)) refuse(scales.name(), " is missing at ", scales.place(i, 0));
    refuse(scales.name(), " is ", s, " at ", scales.place(i, 0),
           s > 0 ? ", but must be between 1e-60 and 1e60" : ", but must be greater than 0");
  }
}

}  // namespace

Scaling Scaling::of(const Data& data) {
  if (!data.scaled) return {};
  const double* const s = data.scaled->scale.plain_rows();
  const Index n = data.rows();
  if (n == 0) return {};
  if (data.scaled->frequency) {
    const Vector frequencies = data.frequencies();
    if (data.scaled->scale.plain_stride() == 0)  // one scale stands for every row
      return {frequencies.sum(), frequencies.sum() * std::log(s[0])};
    return {frequencies.sum(), (frequencies.array() * Numbers(s, n).array().log()).sum()};
  }
  // Four rows are multiplied together, so that they need only one logarithm.
  double total = 0;
  Index i = 0;
  for (; i + 4 <= n; i += 4) total += std::log((s[i] * s[i + 1]) * (s[i + 2] * s[i + 3]));
  for (; i < n; ++i) total += std::log(s[i]);
  return {double(n), total};
}

void check_scales(const Rows& scales) { check_scale_values(scales, scales.to_matrix().data()); }

Data with_scales(const Data& data, const Rows& scales) {
  const Index n = data.rows();
  if (scales.rows() != n || scales.columns() != 1)
    refuse(data.x.name(), " has ", n, " rows, but ", scales.name(), " has ", scales.rows());
  const auto storage = std::make_shared<Matrix>(n, 2);
  Eigen::Map<Vector> weights(storage->data(), n), all(storage->data() + n, n);
  scales.copy(0, n, all.data(), 1);
  check_scale_values(scales, all.data());
  data.weights(0, n, weights.data());
  if (data.weight && !(weights.array() >= 0 && weights.array() <= kLargestValue).all())
    check_rows(data, 0, n);
  weights.array() /= all.array().square();
  if (data.scaled) {
    all.array() *= data.scales().array();
    all = all.cwiseMax(kSmallestScale).cwiseMin(kLargestScale);
  }
  if (n > 0 && !(weights.maxCoeff() <= kLargestValue))
    refuse("sample_weight over the square of noise_scale would overflow. Rescale either");
  return {data.x, data.y, plain_column(weights.data(), n),
          Data::Scaled{plain_column(all.data(), n),
                       data.scaled ? data.scaled->frequency : data.weight, storage}};
}

}  // namespace bayeslin
