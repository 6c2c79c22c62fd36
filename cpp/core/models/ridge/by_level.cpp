#include "core/models/ridge/by_level.hpp"

#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

void fill_null_direction(MatrixSpan scatter, LevelRange levels) {
  auto level_block = scatter.block(levels.first, levels.first, levels.count, levels.count);
  level_block.array() += level_block.trace() / square(double(levels.count));
}

bool RidgeByLevel::is_quicker(Index features, Index levels, Index alphas) {
  return levels >= SplitRows::kManyLevels &&
         double(alphas) * square(double(features - levels + 1)) < 4 * square(double(features));
}

RidgeByLevel::RidgeByLevel(const System& system, LevelRange levels,
                           const std::vector<LevelRange>& categoricals, const Vector& alphas)
    : levels_(levels), alphas_(alphas) {
  constexpr double kOnlyRounding = 1e-13;  // of a column's scatter
  Indices others;
  for (Index j = 0; j < system.features(); ++j) {
    if (j < levels.first || j >= levels.first + levels.count) others.push_back(j);
  }
  const Index count = length(others), size = count + system.has_intercept;
  const auto indicators = Eigen::seqN(levels.first, levels.count),
             targets = Eigen::seqN(0, system.targets());
  weights_ = system.has_intercept ? Vector(system.weight * system.x_mean.origin(indicators))
                                  : Vector(system.x.diagonal()(indicators));
  offset_ = system.x_mean.offset(others);
  const Vector inverse = (weights_.array() > 0).select(weights_.cwiseInverse(), 0);
  const Matrix sums = system.x(indicators, others), scatter = system.x(others, others);
  means_ = Matrix::Ones(levels.count, size);
  means_.rightCols(count) = inverse.asDiagonal() * sums;
  target_means_ = inverse.asDiagonal() * system.y.middleRows(levels.first, levels.count);
  Matrix within = scatter - transposed_product(sums, means_.rightCols(count));
  Matrix target_within = system.y(others, targets) - transposed_product(sums, target_means_);
  // A column that is constant within each level has no scatter there, and so no rounding error in
  // that scatter either.
  Vector rounded = scatter.diagonal();
  for (Index j = 0; j < count; ++j) {
    if (within(j, j) > kOnlyRounding * scatter(j, j)) continue;
    rounded[j] = 0;
    within.row(j).setZero();
    within.col(j).setZero();
    target_within.row(j).setZero();
  }
  for (LevelRange other : categoricals) {
    if (other.first == levels.first || !system.has_intercept) continue;
    other.first -= other.first > levels.first ? levels.count : 0;
    fill_null_direction(within, other);
  }
  eigenvalues.resize(levels.count + count);
  eigenvalues << weights_, symmetric_spectrum(within).values;

  for (const double alpha : alphas) {
    poll_interrupt();
    const Matrix weighted =
        (weights_.array() * (alpha / (weights_.array() + alpha))).matrix().asDiagonal() * means_;
    Matrix root = transposed_product(weighted, means_),
           right = transposed_product(weighted, target_means_);
    root.bottomRightCorner(count, count) += within;
    root.diagonal().tail(count).array() += alpha;
    right.bottomRows(count) += target_within;
    Vector squares = root.diagonal();
    squares.tail(count) += rounded;
    if (!cholesky(root)) {
      error = 1;
      return;
    }
    error = std::max(error, kEpsilon * square(inverse_norm(root, squares.cwiseSqrt())));
    whiten_.emplace_back(invert_upper(root), Vector::Zero(size), true);
    const Matrix coef = solve_upper(root, solve_upper_transposed(root, right));
    for (Index k = 0; k < coef.cols(); k += kTargetsAtOnce) {
      const auto group = coef.middleCols(k, std::min(kTargetsAtOnce, coef.cols() - k));
      fit_.emplace_back(group, Vector::Zero(group.cols()), false);
    }
  }
}

double RidgeByLevel::flops_per_row() const {
  return double(alphas_.size()) * (whiten_[0].flops_per_row() + 8 * fit_[0].flops_per_row());
}

SplitRows RidgeByLevel::split(const Rows& x) const {
  SplitRows rows(x, [&](Index first, Index count) {
    return first == levels_.first && count == levels_.count;
  });
  if (rows.large.size() != 1) refuse("the rows do not match the moments");
  return rows;
}

void RidgeByLevel::forecast(const SplitRows& rows, Index first, Index group, Block& plain,
                            Block& fitted, Block& leverages) const {
  const Index groups = ceil_divide(target_means_.cols(), kTargetsAtOnce);
  const Index n = plain.rows(), size = means_.cols(), targets = fit_[group].columns();
  Indices level(n);
  for (Index i = 0; i < n; ++i)
    level[i] = std::min(rows.large[0].level(first + i), levels_.count - 1);
  const Vector weights = weights_(level);
  const Matrix means = means_(level, Eigen::seqN(0, size)),
               target_means = target_means_(level, Eigen::seqN(group * kTargetsAtOnce, targets));
  Matrix apart = Matrix::Zero(n, size);
  apart.rightCols(offset_.size()) =
      (plain.view().rowwise() - offset_.transpose()) - means.rightCols(offset_.size());
  Block shrunk(n, size), fit(n, targets);
  shrunk.resize(n);
  Vector inverse(n), t(n);
  for (Index a = 0; a < alphas_.size(); ++a) {
    inverse = (weights.array() + alphas_[a]).inverse();
    t = alphas_[a] * inverse;
    for (Index j = 0; j < size; ++j)
      Eigen::Map<Vector>(shrunk.column(j), n) = apart.col(j) + t.cwiseProduct(means.col(j));
    whiten_[a].squared_norms(shrunk, leverages.column(a));
    Eigen::Map<Vector>(leverages.column(a), n) += inverse;
    fit_[a * groups + group].apply(shrunk, fit);
    for (Index k = 0; k < targets; ++k) {
      Eigen::Map<Vector>(fitted.column(k * alphas_.size() + a), n) =
          Numbers(fit.column(k), n) +
          weights.cwiseProduct(inverse).cwiseProduct(target_means.col(k));
    }
  }
}

}  // namespace bayeslin
