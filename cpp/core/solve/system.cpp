#include "core/solve/system.hpp"

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

void require_resolved(double norm, const char* name, Index column) {
  if (norm == 0 || norm >= std::sqrt(kSmallestScatter)) return;
  refuse(name, ", column ", column, ", varies by too little: its squares would underflow. ",
         "Rescale the data");
}

}  // namespace

System::System(const Moments& moments, bool fit_intercept)
    : factored(moments.precise),
      has_intercept(fit_intercept),
      weight(moments.weight),
      scaling(moments.scaling),
      rows(moments.rows) {
  if (weight == 0) refuse("there is nothing to fit: no rows, or sample_weight is zero for all");
  const Index d = moments.features, k = moments.targets;
  const Matrix& second_moments = moments.second_moments;
  x_mean = fit_intercept ? moments.mean.segment(0, d) : Centre::zero(d);
  y_mean = fit_intercept ? moments.mean.segment(d, k) : Centre::zero(k);
  // Without an intercept, the mean is added back as one more row.
  const Vector mean_row = std::sqrt(weight) * moments.mean.origin;
  if (factored) {
    x.resize(second_moments.rows() + !fit_intercept, d);
    y.resize(x.rows(), k);
    x.bottomRows(second_moments.rows()) = second_moments.leftCols(d);
    y.bottomRows(second_moments.rows()) = second_moments.rightCols(k);
    if (!fit_intercept) {
      x.row(0) = mean_row.head(d);
      y.row(0) = mean_row.tail(k);
    }
    x_norms = column_norms(x);
    y_norms = column_norms(y);
    return;
  }
  x = second_moments.topLeftCorner(d, d);
  y = second_moments.topRightCorner(d, k);
  Vector squares = second_moments.diagonal();
  if (!fit_intercept) {
    x.noalias() += mean_row.head(d) * mean_row.head(d).transpose();
    y.noalias() += mean_row.head(d) * mean_row.tail(k).transpose();
    squares += (mean_row.array() != 0).select(mean_row.cwiseAbs2().cwiseMax(kTraceOfScatter), 0);
  }
  x_norms = squares.head(d).cwiseSqrt();
  y_norms = squares.tail(k).cwiseSqrt();
}

Indices System::constant_features(const Indices& except) const {
  Vector excess = x_norms - rounding();
  for (const Index j : except) {
    if (j >= 0 && j < excess.size()) excess[j] = 1;
  }
  Indices found;
  for (Index j = 0; j < excess.size(); ++j) {
    if (excess[j] <= 0) found.push_back(j);
  }
  return found;
}

Vector System::standard_norms(const Indices& unscaled) const {
  const double unit = std::sqrt(weight);
  Vector norms = (x_norms.array() > rounding().array()).select(x_norms, unit);
  for (const Index j : unscaled) {
    if (j < 0 || j >= norms.size()) refuse("there is no feature ", j);
    norms[j] = unit;
  }
  for (Index j = 0; j < norms.size(); ++j) require_resolved_feature(j);
  return norms;
}

void System::subtract_fit(Index target, const Vector& w) {
  if ((w.array() == 0).all()) return;
  const Vector fitted = product(x, w);
  if (factored) {
    y.col(target) -= fitted;
    y_norms[target] = y.col(target).stableNorm();
  } else {
    const double squares = square(y_norms[target]) - 2 * w.dot(y.col(target)) + w.dot(fitted);
    y.col(target) -= fitted;
    y_norms[target] = std::sqrt(std::max(squares, kEpsilon * square(y_norms[target])));
  }
  if (!(y_norms[target] < kLargestValue)) refuse("X times prior_mean overflows. Rescale the data");
}

System System::with_intercept_row(Index target, double value, const Vector& subtracted,
                                  double row_weight) const {
  if (!(row_weight > kSmallestSquare && row_weight < kLargestValue))
    refuse("the variance of intercept_prior is too far from that of the noise");
  System merged = *this;
  merged.weight += row_weight;
  merged.scaling.count = count() + 1;  // it is one row, however heavy it is
  ++merged.rows;

  // Two sets of rows merge as in moments.hpp, by one more row for the distance between their means.
  const double share = row_weight / merged.weight, rest = weight / merged.weight;
  const TwoDoubles level{y_mean.origin[target], y_mean.offset[target]};
  const Vector row = -std::sqrt(weight * share) * x_mean.origin;
  const double gap =
      std::sqrt(weight * share) * (value - intercept_through(x_mean, level, subtracted));
  if (factored) {
    merged.x.conservativeResize(x.rows() + 1, Eigen::NoChange);
    merged.y.conservativeResizeLike(Matrix::Zero(x.rows() + 1, targets()));
    merged.x.row(x.rows()) = row;
    merged.y(x.rows(), target) = gap;
  } else {
    merged.x.noalias() += row * row.transpose();
    merged.y.col(target) += gap * row;
  }
  for (Index j = 0; j < features(); ++j) merged.x_norms[j] = std::hypot(x_norms[j], row[j]);
  merged.y_norms[target] = std::hypot(y_norms[target], gap);

  // The means are updated from the heavier side, which keeps their digits.
  Vector y_step = Vector::Zero(targets());
  y_step[target] = (value - level.high) - level.low;
  if (share < rest) {
    merged.x_mean.move(-share * x_mean.origin);
    merged.y_mean.move(share * y_step);
  } else {
    merged.x_mean = {rest * x_mean.origin, rest * x_mean.offset};
    merged.y_mean.origin[target] = value;
    merged.y_mean.offset[target] = 0;
    merged.y_mean.move(-rest * y_step);
  }
  return merged;
}

void System::require_resolved_feature(Index j) const { require_resolved(x_norms[j], "X", j); }

void System::require_resolved_targets() const {
  for (Index t = 0; t < y_norms.size(); ++t) require_resolved(y_norms[t], "y", t);
}

}  // namespace bayeslin
