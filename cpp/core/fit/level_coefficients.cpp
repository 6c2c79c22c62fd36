#include "core/fit/level_coefficients.hpp"

#include <numeric>

#include "core/base/parallel.hpp"
#include "core/groups/effect_covariance.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

LevelCoefficients::LevelCoefficients(const Absorbed& absorbed, const Posterior& slopes,
                                     Index target)
    : others_(slopes), has_one_factor_(absorbed.table.factors() == 1), absorbed_(&absorbed) {
  const CrossTable& table = absorbed.table;
  const Index p = absorbed.columns(), count = table.sizes[0];
  Indices numbers(count);  // as LevelCovariance has them
  Matrix fits(p + 1, count + table.all_places() - (table.factors() - 1));
  fits.leftCols(count) = absorbed.first.bottomLeftCorner(p + 1, count);
  fits.topLeftCorner(p, count) += absorbed.first.topLeftCorner(p, count);
  for (Index i = 0; i < count; ++i) numbers[i] = i;
  for (Index f = 1; f < table.factors(); ++f) {
    const Index first = table.first_place(f);
    fits.middleCols(length(numbers), table.sizes[f]) =
        absorbed.others.middleCols(first, table.sizes[f]);
    for (Index i = 0; i < table.sizes[f]; ++i) numbers.push_back(count + 1 + first + i);
  }
  links_ = -fits.topRows(absorbed.features);
  mean_ =
      fits.row(absorbed.features + target).transpose() + transposed_product(links_, slopes.coef);
  null_ = fits.row(p);
  level_starts_.resize(numbers.size());
  std::iota(level_starts_.begin(), level_starts_.end(), 0);
  covariance_ = [&absorbed, numbers](Index i, Index j) {
    if (absorbed.table.factors() == 1) return 1 / absorbed.first_weights[i];
    return absorbed.level_covariance().entry(absorbed.table, numbers[i], numbers[j]);
  };
}

LevelCoefficients::LevelCoefficients(const hierarchical::Fit& fit, const Posterior& population)
    : others_(population), has_one_factor_(fit.factors.size() == 1) {
  const Index p = fit.fixed_map.cols(), d = fit.features();
  const Index count = fit.effects.size();
  // The regression of v on β, taken to [level, w] through the triangle of the kept features.
  Matrix root = fit.covariance.corner.bottomRightCorner(p, p);
  require_intact(cholesky(root), "the covariance of the effects");
  Indices rows(fit.has_intercept, 0);
  for (const Index j : fit.redundancy.kept) rows.push_back(1 + j);
  const Matrix on_fixed = solve_upper(root, solve_upper_transposed(root, fit.links(0, count)));
  Matrix on_all = Matrix::Zero(d + 1, count);
  on_all(rows, Eigen::all) =
      solve_upper_transposed(fit.fixed_map(rows, Eigen::all).eval(), on_fixed);
  on_all.bottomRows(d) += fit.centre * on_all.row(0);  // the level is b + centreᵀw

  mean_.resize(count);
  links_.resize(d + fit.has_intercept, count);
  Indices factor_of, of_fit;  // for each effect: its factor, and where its group starts in v
  for (Index f = 0; f < length(fit.factors); ++f) {
    const hierarchical::FittedFactor& factor = fit.factors[f];
    for (Index g = 0, q = factor.size(); g < factor.groups; ++g) {
      const Index at = length(factor_of), first = factor.first + g * q;
      mean_.segment(at, q) = factor.root.lazyProduct(fit.effects.segment(first, q));
      links_.middleCols(at, q) = on_all.block(!fit.has_intercept, first, links_.rows(), q)
                                     .lazyProduct(factor.root.transpose());
      factor_of.resize(at + q, f);
      level_starts_.resize(at + q, at);
      of_fit.resize(at + q, first);
    }
  }
  covariance_ = [&fit, factor_of, of_fit, starts = level_starts_](Index i, Index j) {
    const auto left = fit.factors[factor_of[i]].root.row(i - starts[i]);
    const auto right = fit.factors[factor_of[j]].root.row(j - starts[j]);
    double sum = 0;
    for (Index k = 0; k < left.size(); ++k) {
      for (Index l = 0; l < right.size(); ++l)
        sum += left[k] * right[l] *
               fit.effect_covariance().given_fixed(fit, of_fit[i] + k, of_fit[j] + l);
    }
    return sum;
  };
}

Vector LevelCoefficients::deviations(const Sparse& weights, Index most_linked) const {
  const Index p = links_.rows();
  if (!weights.by_rows || weights.columns != p + mean_.size())
    refuse("a contrast must weigh every parameter");
  Matrix on_others = Matrix::Zero(p, weights.rows);
  Vector variances = Vector::Zero(weights.rows);
  std::vector<std::pair<Index, double>> used;
  for (Index row = 0; row < weights.rows; ++row, used.clear()) {
    double null = 0, largest = 0;
    weights.for_each(row, [&](Index j, double weight) {
      if (j < p) {
        on_others(j, row) += weight;
        return;
      }
      on_others.col(row) += weight * links_.col(j - p);
      null += absorbed_ ? weight * null_[j - p] : 0;
      largest = std::max(largest, std::abs(weight));
      used.emplace_back(j - p, weight);
    });
    std::sort(used.begin(), used.end());
    const bool are_linked = !has_one_factor_ && length(used) <= most_linked;
    for (Index a = 0; a < length(used); ++a) {
      poll_interrupt();
      const auto [j, weight] = used[a];
      for (Index b = a; b >= 0 && (are_linked || used[b].first >= level_starts_[j]); --b)
        variances[row] += (b < a ? 2 : 1) * weight * used[b].second * covariance_(used[b].first, j);
    }
    if (absorbed_ && largest > 0 && !absorbed_->is_determined(null / largest))
      variances[row] = kInfinity;
  }
  Vector found = (variances.array() > 0).select(others_.noise_variance() * variances, 0);
  if (p > 0) found += others_.contrasts(Matrix(on_others.transpose())).col(1).cwiseAbs2();
  return found.cwiseSqrt();
}

}  // namespace bayeslin
