#include "core/data/weights.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/fractions.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

constexpr Index kWeightsAtOnce = 2048;

// Calls visit(first row, weights) for each run of rows, in order.
template <class Visit>
void for_weight_runs(const Rows& weights, Visit visit) {
  const double* const plain = weights.plain_rows();
  const bool is_plain = plain && weights.plain_stride() == 1;
  Vector copied(is_plain ? 0 : std::min(kWeightsAtOnce, weights.rows()));
  for (Index first = 0; first < weights.rows(); first += kWeightsAtOnce) {
    const Index count = std::min(kWeightsAtOnce, weights.rows() - first);
    poll_interrupt();
    if (!is_plain) weights.copy(first, count, copied.data(), 1);
    visit(first, Numbers(is_plain ? plain + first : copied.data(), count));
  }
}

}  // namespace

WeightTotals weight_totals(const Rows& weights) {
  constexpr double kSafeToSquare = 1e140;
  WeightTotals totals;
  for_weight_runs(weights, [&](Index, const Numbers& run) {
    const Extent extent = extent_of(run.data(), run.size());
    const bool is_safe = extent.largest < kSafeToSquare && extent.largest > 1 / kSafeToSquare;
    const double norm =
        is_safe ? std::sqrt(squared_norm(run.data(), run.size())) : run.stableNorm();
    totals.rows += double(extent.least > 0 ? run.size() : (run.array() > 0).count());
    totals.total += extent.least < 0 ? std::numeric_limits<double>::quiet_NaN() : extent.sum;
    totals.norm = std::hypot(totals.norm, norm);
    totals.is_whole = totals.is_whole && are_whole(run.data(), run.size());
  });
  return totals;
}

Matrix weight_totals_by_group(const Rows& weights, const Code* codes, Index groups) {
  // The weights are squared in units of their mean, so that their scale cannot cause underflow.
  const WeightTotals all = weight_totals(weights);
  const double unit = all.total > 0 ? all.total / all.rows : 1;
  Matrix totals = Matrix::Zero(3, groups);
  for_weight_runs(weights, [&](Index first, const Numbers& run) {
    for (Index i = 0; i < run.size(); ++i) {
      const Code group = codes[first + i];
      if (group < 0 || group >= groups) continue;
      totals(0, group) += run[i] > 0;
      totals(1, group) += run[i];
      totals(2, group) += square(run[i] / unit);
    }
  });
  totals.row(2) = unit * totals.row(2).cwiseSqrt();
  return totals;
}

Data counted_once(const Data& data) {
  const Index n = data.rows();
  const auto storage = std::make_shared<Matrix>(n, 3);
  data.weights(0, n, storage->data());
  storage->col(1) = data.scales();
  storage->col(2) = (data.frequencies().array() > 0).cast<double>();
  const auto column = [&](Index j) {
    Rows rows("sample_weight", n);
    rows.append({reinterpret_cast<const char*>(storage->data() + j * n), Dtype::f64, 8, 8, 1});
    return rows;
  };
  return {data.x, data.y, column(0), Data::Scaled{column(1), column(2), storage}};
}

}  // namespace bayeslin
