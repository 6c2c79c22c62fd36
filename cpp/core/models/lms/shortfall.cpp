#include "core/models/lms/shortfall.hpp"

#include <map>

#include "core/base/errors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

// A sample of evenly spaced rows, standardised.
struct LmsSample {
  LmsSample(const Lms& state, const Data& data, const Standardiser& standard, Index most) {
    const Index step = ceil_divide(data.rows(), most), count = ceil_divide(data.rows(), step);
    const Sparse* const sparse =
        data.x.sparse() && data.x.sparse()->by_rows ? data.x.sparse() : nullptr;
    columns = sparse ? fullest_columns(*sparse, step) : Indices(data.x.columns());
    for (Index j = 0; j < length(columns) && !sparse; ++j) columns[j] = j;
    x.setZero(length(columns), count);
    y.resize(data.y.columns(), count);
    shares.resize(count);
    errors.setZero(y.rows(), count);
    for (Index i = 0; i < count; ++i) {
      data.y.copy(i * step, 1, &y(0, i), y.rows());
      data.weights(i * step, 1, &shares[i]);
      if (!sparse) {
        data.x.copy(i * step, 1, &x(0, i), x.rows());
        continue;
      }
      sparse->for_each(i * step, [&](Index j, double value) {
        errors.col(i) -= value * state.coef.row(j).transpose();
        const auto place = std::lower_bound(columns.begin(), columns.end(), j);
        if (place != columns.end() && *place == j) x(place - columns.begin(), i) = value;
      });
    }
    if (!sparse) errors = -transposed_product(state.coef, x);
    errors += y.colwise() - state.intercept;
    for (Index k = 0; k < x.rows(); ++k)
      x.row(k) = (x.row(k).array() - standard.centre[columns[k]]) * standard.inverse[columns[k]];
    mean_weight = shares.mean();
    shares /= shares.sum();
  }

  // Returns the columns with the most non-zeros. The others have too few values in a sample to
  // judge by.
  static Indices fullest_columns(const Sparse& sparse, Index step) {
    constexpr size_t kJudged = 64;
    std::map<Index, Index> counts;
    for (Index i = 0; i < sparse.rows; i += step)
      sparse.for_each(i, [&](Index j, double) { ++counts[j]; });
    std::vector<std::pair<Index, Index>> ranked;
    for (const auto& [j, count] : counts) ranked.emplace_back(-count, j);
    std::sort(ranked.begin(), ranked.end());
    Indices fullest;
    for (size_t k = 0; k < std::min(kJudged, ranked.size()); ++k)
      fullest.push_back(ranked[k].second);
    std::sort(fullest.begin(), fullest.end());
    return fullest;
  }

  Indices columns;
  Matrix x, y, errors;  // a column for each row
  Vector shares;
  double mean_weight;
};

// Returns the positions, among the sample's columns, of those that converge slowly. The position
// after the last stands for the intercept.
Indices slow_columns(const LmsSample& sample, double training, const LmsOptions& options) {
  constexpr double kEnoughDecay =
      2;  // an error that has shrunk by e² leaves under 2% of its square
  const Index d = sample.x.rows();
  const double one = options.fit_intercept;
  const Vector mean = one * product(sample.x, sample.shares);
  const Vector variance = product(Matrix((sample.x.colwise() - mean).cwiseAbs2()), sample.shares);
  const double energy = variance.sum() + mean.squaredNorm() + one;
  const double exposure = training * sample.mean_weight / (options.normalized ? energy : 1);
  Indices slow;
  for (Index j = 0; j < d + options.fit_intercept; ++j) {
    const double curvature = j < d ? variance[j] / (1 + square(mean[j])) : 1;
    if (!(curvature * exposure < kEnoughDecay)) continue;
    if (j == d || (sample.x.row(j).array() != one * sample.x(j, 0)).any()) slow.push_back(j);
  }
  return slow;
}

}  // namespace

std::optional<Index> find_shortfall(const Lms& state, const Data& data, Index all_rows,
                                    const LmsOptions& options, const Standardiser& standard) {
  constexpr Index kGlance = 64;          // rows that show whether any feature is slow
  constexpr Index kMostCells = 1 << 18;  // a few milliseconds of work
  constexpr double kMissedShare = 0.05;  // of the variance of y: less may be the rule's own jitter
  if (data.x.columns() != state.coef.rows() || data.y.columns() != state.coef.cols())
    refuse("the rows do not match the model");
  if (data.rows() == 0) return std::nullopt;
  const double training = state.default_rate() * double(all_rows) * double(options.epochs);
  LmsSample sample(state, data, standard, kGlance);
  Indices slow = slow_columns(sample, training, options);
  const Index most = std::min({kMostCells / (length(sample.columns) + 1), kLmsSample, data.rows()});
  if (!slow.empty() && most > kGlance)
    slow = slow_columns(sample = LmsSample(state, data, standard, most), training, options);
  if (slow.empty()) return std::nullopt;

  const Vector roots = sample.shares.cwiseSqrt();
  const auto centred = [&](const Vector& values) -> Vector {
    return (values.array() - (options.fit_intercept ? values.dot(sample.shares) : 0)) *
           roots.array();
  };
  Matrix x(roots.size(), length(slow));
  for (Index k = 0; k < x.cols(); ++k) {
    x.col(k) = slow[k] < sample.x.rows() ? centred(sample.x.row(slow[k])) : roots;
    x.col(k).stableNormalize();
  }
  for (Index t = 0; t < sample.y.rows(); ++t) {
    const Vector errors = roots.cwiseProduct(sample.errors.row(t).transpose()) /
                          centred(sample.y.row(t)).stableNorm();
    const Vector gradient = transposed_product(x, errors);
    double gain = square(gradient.squaredNorm() / product(x, gradient).norm());
    // Subtract twice the gain that a sample would show by chance.
    if (roots.size() < all_rows)
      gain -= 2 * double(x.cols()) * sample.shares.maxCoeff() * errors.squaredNorm();
    if (!(gain > kMissedShare)) continue;
    Index leader = 0;
    gradient.cwiseAbs().maxCoeff(&leader);
    return slow[leader] < sample.x.rows() ? sample.columns[slow[leader]] : state.coef.rows();
  }
  return std::nullopt;
}

}  // namespace bayeslin
