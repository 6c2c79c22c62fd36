#include "core/models/diagnosis.hpp"

#include <algorithm>

#include "core/base/parallel.hpp"
#include "core/data/sample.hpp"
#include "core/inference/surface.hpp"
#include "core/kernels/hinges.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"
#include "core/posterior/left_out_rows.hpp"

namespace bayeslin {
namespace {

double ratio_or_zero(double top, double bottom) { return bottom > 0 ? top / bottom : 0; }

// Returns the values less their mean, divided by the largest magnitude.
Vector centred_in_range(const Vector& values) {
  const Vector centred = values.array() - values[0];
  const double largest = centred.cwiseAbs().maxCoeff();
  if (!(largest > kTiny)) return Vector::Zero(values.size());
  return centred.array() / largest - (centred / largest).mean();
}

Vector clipped_residuals(const Vector& residuals) {
  // Residuals are clipped at this many mean magnitudes, which is four deviations of a Gaussian.
  constexpr double kFarthest = 5;
  const Vector centred = centred_in_range(residuals);
  const double limit = kFarthest * centred.cwiseAbs().mean();
  return centred_in_range(centred.cwiseMax(-limit).cwiseMin(limit));
}

double kurtosis_of(const Vector& values) {
  const Vector squares = centred_in_range(values).cwiseAbs2();
  return squares.sum() > 0 ? squares.cwiseAbs2().mean() / square(squares.mean()) : 3;
}

// Returns the range of each value, numbered from 0. Ties stay together, and a range that is too
// small for its spread to be judged joins the next.
std::pair<Indices, Index> ranges_of(const Vector& values) {
  constexpr Index kRowsInRange = 40, kFewestRows = 10, kMostRanges = 10;
  const Index n = values.size(), wanted = std::clamp<Index>(n / kRowsInRange, 3, kMostRanges);
  const Vector shares = Vector::LinSpaced(wanted - 1, 1, double(wanted - 1)) / double(wanted);
  Vector steps = Vector::Zero(n);
  const double largest = values.maxCoeff();
  for (double edge : weighted_quantiles(values, Vector::Ones(n), shares)) {
    if (edge == largest) edge = std::nextafter(edge, -kInfinity);
    add_steps(edge, values.data(), n, steps.data());
  }
  Indices sizes(wanted), numbers(wanted), ranges(n);
  for (const double step : steps) ++sizes[Index(step)];
  Index count = 0;
  for (Index k = 0, held = 0, left = n; k < wanted; ++k) {
    numbers[k] = count;
    held += sizes[k];
    left -= sizes[k];
    if (held < kFewestRows || left < kFewestRows) continue;
    ++count;
    held = 0;
  }
  for (Index i = 0; i < n; ++i) ranges[i] = numbers[Index(steps[i])];
  return {std::move(ranges), count + 1};
}

Along look_along(Index column, const Vector& values, const Vector& residuals,
                 const Vector& clipped) {
  const auto [ranges, count] = ranges_of(values);
  const Index n = values.size();
  Along found{column, count};
  if (count < 2) return found;
  const auto sums = [&, &ranges = ranges, count = count](const Vector& terms) {
    Eigen::ArrayXd totals = Eigen::ArrayXd::Zero(count);
    for (Index i = 0; i < n; ++i) totals[ranges[i]] += terms[i];
    return totals;
  };
  const auto of_rows = [&, &ranges = ranges](const Eigen::ArrayXd& of_ranges) {
    Vector each(n);
    for (Index i = 0; i < n; ++i) each[i] = of_ranges[ranges[i]];
    return each;
  };
  const Vector line = centred_in_range(values);
  const Vector z = clipped - ratio_or_zero(line.dot(clipped), line.squaredNorm()) * line;
  const Eigen::ArrayXd sizes = sums(Vector::Ones(n)), totals = sums(z);
  const Eigen::ArrayXd squares = sums(z.cwiseAbs2()).max(kTiny);
  found.bend_chi_square = (totals.square() / squares).sum();
  found.bend =
      std::sqrt(std::max(((totals.square() - squares) / sizes).sum() / squares.sum(), 0.0));

  const Vector magnitudes = (z - of_rows(totals / sizes)).cwiseAbs();
  const Eigen::ArrayXd spreads = sums(magnitudes) / sizes;
  const double between = (sizes * (spreads - magnitudes.mean()).square()).sum();
  const double within = (magnitudes - of_rows(spreads)).squaredNorm();
  found.spread_f = ratio_or_zero(between / double(count - 1), within / double(n - count));
  const Eigen::ArrayXd bounded = spreads.max(std::max(kEpsilon * spreads.maxCoeff(), kTiny));
  found.spread_ratio = bounded.maxCoeff() / bounded.minCoeff();
  const Vector centred = centred_in_range(residuals);
  found.kurtosis =
      kurtosis_of((centred - of_rows(sums(centred) / sizes)).cwiseQuotient(of_rows(bounded)));
  return found;
}

Interaction strongest_interaction(const Matrix& x, const Indices& columns, const Vector& z) {
  const Matrix squares = x.cwiseAbs2();
  const Matrix sums = transposed_product(x, Matrix(z.asDiagonal() * x));
  const Matrix variances = gram(Matrix(z.cwiseAbs().asDiagonal() * squares));
  const Matrix means = gram(x), sizes = gram(squares);
  Interaction best;
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < j; ++i, ++best.pairs) {
      const double score = ratio_or_zero(std::abs(sums(i, j)), std::sqrt(variances(i, j)));
      if (!(score > best.z)) continue;
      const double spread = sizes(i, j) - square(means(i, j)) / double(z.size());
      best = {columns[i], columns[j], best.pairs, score,
              ratio_or_zero(std::abs(sums(i, j)), std::sqrt(spread * z.squaredNorm()))};
    }
  }
  return best;
}

std::pair<double, double> lag_correlation_of(const Vector& z) {
  const Vector products = z.head(z.size() - 1).cwiseProduct(z.tail(z.size() - 1));
  return {ratio_or_zero(products.sum(), z.squaredNorm()),
          ratio_or_zero(products.sum(), products.norm())};
}

}  // namespace

Patterns find_patterns(const Data& sample) {
  const Index n = sample.rows();
  const Matrix y = sample.y.to_matrix();
  const Vector residuals = y.col(0), clipped = clipped_residuals(residuals);
  Rows chosen("X", n);
  Indices columns, numbers, number_places;
  for (const auto& [first, segment] : basis_segments(sample.x)) {
    chosen.append(segment);
    for (Index j = first; j < first + segment.columns; ++j) {
      if (!segment.indicators) number_places.push_back(length(columns));
      columns.push_back(j);
    }
  }
  const Matrix x = chosen.to_matrix();
  const Index others = y.cols() - 1;
  Patterns found{n, std::vector<Along>(size_t(others + x.cols())), {}};
  parallel_for(length(found.along), 200.0 * double(n * length(found.along)), [&](Index k) {
    const Index j = k - others;
    found.along[k] = j < 0 ? look_along(-1 - k, y.col(k + 1), residuals, clipped)
                           : look_along(columns[j], x.col(j), residuals, clipped);
  });
  Matrix centred(n, length(number_places));
  for (const Index j : number_places) {
    centred.col(length(numbers)) = centred_in_range(x.col(j));
    numbers.push_back(columns[j]);
  }
  if (centred.cols() > 1) found.interaction = strongest_interaction(centred, numbers, clipped);
  return found;
}

Dependence find_dependence(const Vector& residuals, const std::int32_t* codes, Index groups) {
  const Index n = residuals.size();
  if (n < 2) refuse("there are too few rows to diagnose");
  Vector z = clipped_residuals(residuals);
  Dependence found{kurtosis_of(residuals)};
  std::tie(found.lag_correlation, found.lag_z) = lag_correlation_of(z);
  if (!codes) return found;
  Eigen::ArrayXd sizes = Eigen::ArrayXd::Zero(groups), totals = sizes;
  for (Index i = 0; i < n; ++i) {
    if (codes[i] < 0 || codes[i] >= groups) refuse("a code names no group");
    sizes[codes[i]] += 1;
    totals[codes[i]] += z[i];
  }
  found.groups = (sizes > 0).count();
  if (found.groups < 2 || found.groups == n) return found;
  const Eigen::ArrayXd means = totals / sizes.max(1.0);
  for (Index i = 0; i < n; ++i) z[i] -= means[codes[i]];
  const double between = (totals * means).sum() / double(found.groups - 1);
  const double within = std::max(z.squaredNorm() / double(n - found.groups), kEpsilon * between);
  const double size = (double(n) - sizes.square().sum() / double(n)) / double(found.groups - 1);
  found.group_f = ratio_or_zero(between, within);
  found.group_correlation = ratio_or_zero(between - within, between + (size - 1) * within);
  std::tie(found.lag_within, found.lag_within_z) = lag_correlation_of(z);
  return found;
}

std::pair<Matrix, double> find_influence(const Data& data) {
  const Index n = data.rows(), d = data.x.columns();
  Solver solver(System(accumulate(data, false), true));
  const Prior flat = Prior::isotropic(d, 0);
  const Posterior fit =
      Posterior::from_solution(solver.system(), 0, solver.solve(flat, 0, 1), 0, flat);
  Vector z = studentised_residuals(fit, data, fit.mean_function()), h(n);
  fit.leverage(data.x, {h.data()});
  h.array() /= data.scales().array().square();
  z = z.array().isNaN().select(0, z);
  const double dof = double(n - fit.precision->rank() - 2);
  double rss = 0;
  for (Index i = 0; i < n; ++i) rss += z[i] != 0 ? square(z[i]) * (1 - h[i]) : 0;
  Matrix found = Matrix::Zero(n, 2);
  for (Index i = 0; i < n && dof > 0; ++i) {
    if (z[i] == 0) continue;
    found(i, 0) = z[i] / std::sqrt(std::max(rss - square(z[i]), kEpsilon * rss) / dof);
    found(i, 1) = std::abs(found(i, 0)) * std::sqrt(h[i] / (1 - h[i]));
  }
  return {std::move(found), dof};
}

}  // namespace bayeslin
