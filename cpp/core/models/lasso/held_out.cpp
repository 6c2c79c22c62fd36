#include "core/models/lasso/held_out.hpp"

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

void check_fold(const LassoPath& path, Index features, Index target, Index targets, double weight) {
  for (const LassoFit& fit : path) {
    if (!fit.features.empty() && fit.features.back() >= features)
      refuse("the fold does not match the path");
  }
  if (target < 0 || target >= targets) refuse("there is no target ", target);
  if (!(weight > 0)) refuse("a fold of cv has no rows, or sample_weight is zero for all of them");
}

}  // namespace

Vector held_out_errors(const LassoPath& path, Index target, const Moments& moments) {
  check_fold(path, moments.features, target, moments.targets, moments.weight);
  Vector errors(length(path));
  const Index y = moments.features + target;
  for (Index a = 0; a < length(path); ++a) {
    poll_interrupt();
    // The residual is vᵀ[X, y] less the intercept. Its mean square is its variance plus the square
    // of its mean.
    Indices columns = path[a].features;
    Vector v(length(columns) + 1);
    v << -path[a].coef, 1;
    columns.push_back(y);
    const Matrix& second_moments = moments.second_moments;
    double scatter = 0;
    if (moments.precise) {
      Vector residual = Vector::Zero(second_moments.rows());
      for (Index k = 0; k < v.size(); ++k) residual += v[k] * second_moments.col(columns[k]);
      scatter = residual.squaredNorm();
    } else {
      for (Index k = 0; k < v.size(); ++k) {
        double inner = 0;  // on the scale of y times this column, where v[k] v[i] could overflow
        for (Index i = 0; i < v.size(); ++i) inner += v[i] * second_moments(columns[i], columns[k]);
        scatter += v[k] * inner;
      }
    }
    const Centre mean{moments.mean.origin(columns), moments.mean.offset(columns)};
    errors[a] = std::max(scatter, 0.0) / moments.weight +
                square(intercept_through(mean, {path[a].intercept, 0}, v));
  }
  return errors.array().isNaN().select(kInfinity, errors);
}

Vector held_out_errors(const LassoPath& path, Index target, const Data& data) {
  const Sparse* const columns =
      data.x.sparse() && !data.x.sparse()->by_rows ? data.x.sparse() : nullptr;
  const Index rows = data.rows(), features = data.x.columns();
  Vector weights(rows);
  data.weights(0, rows, weights.data());
  check_fold(path, features, target, data.y.columns(), weights.sum());
  Indices place(rows, -1), held;
  for (Index i = 0; i < rows; ++i) {
    if (weights[i] == 0) continue;
    place[i] = length(held);
    held.push_back(i);
  }

  // Work feature by feature, so that each column is read once for the whole path.
  Indices used;
  for (const LassoFit& fit : path)
    used.insert(used.end(), fit.features.begin(), fit.features.end());
  std::sort(used.begin(), used.end());
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const Vector y = data.y.to_matrix().col(target)(held),
               zeros = Vector::Zero(columns ? 0 : features);
  Matrix residuals = y.transpose().replicate(length(path), 1);
  Vector coefs(length(path));
  Indices cursor(path.size(), 0);
  for (Index a = 0; a < length(path); ++a) residuals.row(a).array() -= path[a].intercept;
  Block column(columns ? 0 : rows, 1);
  for (const Index j : used) {
    poll_interrupt();
    for (Index a = 0; a < length(path); ++a) {
      const bool has_it = cursor[a] < path[a].coef.size() && path[a].features[cursor[a]] == j;
      coefs[a] = has_it ? path[a].coef[cursor[a]++] : 0;
    }
    const auto take = [&](Index i, double value) {
      if (place[i] >= 0) add_multiple(-value, coefs.data(), coefs.size(), &residuals(0, place[i]));
    };
    if (columns) {
      columns->for_each(j, take);
    } else {
      data.x.pack(0, rows, j, 1, zeros.data(), column);
      for (const Index i : held) take(i, column.column(0)[i]);
    }
  }
  const Vector errors = residuals.cwiseAbs2() * (Vector(weights(held)) / weights.sum());
  return errors.array().isNaN().select(kInfinity, errors);
}

}  // namespace bayeslin
