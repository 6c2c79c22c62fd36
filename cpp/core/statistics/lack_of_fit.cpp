#include "core/statistics/lack_of_fit.hpp"

#include <algorithm>

#include "core/base/errors.hpp"

namespace bayeslin {
namespace {

constexpr Index kFinestCut = 16;  // bins between two knots

// The sums of a bin: of e, e², e⁴, w and w².
using Bins = Eigen::Matrix<double, 5, Eigen::Dynamic>;

Bins finest_bins(const CurveResiduals& rows, Vector ends, double period, double unit) {
  if (period > 0) {
    ends.conservativeResize(ends.size() + 1);
    ends[ends.size() - 1] = ends[0] + period;
  }
  const Index intervals = ends.size() - 1, each = intervals * kFinestCut;
  const Index curves = rows.levels.size() > 0 ? Index(rows.levels.maxCoeff()) + 1 : 1;
  const double mean_weight = rows.weights.mean();
  Bins bins = Bins::Zero(5, std::max<Index>(curves, 1) * each);
  for (Index i = 0; i < rows.x.size(); ++i) {
    const Index curve = rows.levels.size() > 0 ? Index(rows.levels[i]) : 0;
    double x = rows.x[i];
    if (curve < 0 || !std::isfinite(x)) continue;
    if (period > 0) x -= period * std::floor((x - ends[0]) / period);
    const Index j = std::upper_bound(&ends[1], &ends[intervals], x) - &ends[1];
    const double share = std::clamp((x - ends[j]) / (ends[j + 1] - ends[j]), 0.0, 1.0);
    const Index cut = std::min(Index(share * kFinestCut), kFinestCut - 1);
    const double w = rows.weights[i] / mean_weight, e = w * rows.residuals[i] / unit;
    bins.col(curve * each + j * kFinestCut + cut) +=
        Eigen::Matrix<double, 5, 1>(e, e * e, square(e * e), w, w * w);
  }
  return bins;
}

// Returns the variance that these bins show the curve to miss, or 0 if it may be chance.
double missed_variance(const Bins& bins) {
  constexpr double kSignificant = 3.5;
  double products = 0, squares = 0, pairs = 0;
  for (Index b = 0; b < bins.cols(); ++b) {
    products += square(bins(0, b)) - bins(1, b);
    squares += square(bins(1, b)) - bins(2, b);
    pairs += square(bins(3, b)) - bins(4, b);
  }
  const bool is_significant = squares > 0 && products > kSignificant * std::sqrt(2 * squares);
  return is_significant && pairs > 0 ? products / pairs : 0;
}

}  // namespace

Index knot_multiple(const CurveResiduals& rows, const Vector& knots, double period,
                    double least_variance) {
  // Four bins to a cycle show 81% of a sine's variance, and four knots to a cycle can follow it.
  constexpr double kLeastShare = 0.02, kMostOfIt = 0.7;
  const Index n = rows.x.size();
  if (rows.residuals.size() != n || rows.weights.size() != n || knots.size() < 2 ||
      (rows.levels.size() != n && rows.levels.size() > 0))
    refuse("the residuals do not match the curve");
  const double variance = rows.residuals.cwiseAbs2().dot(rows.weights) / rows.weights.sum();
  if (!(variance > least_variance && variance < kInfinity)) return 1;

  Bins bins = finest_bins(rows, knots, period, std::sqrt(variance));
  double most = 0;
  Index multiple = 1;
  for (Index cut = kFinestCut; cut > 1; cut /= 2) {
    const double share = missed_variance(bins);
    most = std::max(most, share);
    if (share > std::max({kLeastShare, least_variance / variance, kMostOfIt * most}))
      multiple = cut;
    for (Index b = 0; 2 * b < bins.cols(); ++b) bins.col(b) = bins.col(2 * b) + bins.col(2 * b + 1);
    bins.conservativeResize(Eigen::NoChange, bins.cols() / 2);
  }
  return multiple;
}

}  // namespace bayeslin
