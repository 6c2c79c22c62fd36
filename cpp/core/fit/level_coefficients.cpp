#include "core/fit/level_coefficients.hpp"

#include "core/base/parallel.hpp"
#include "core/groups/effect_covariance.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

LevelCoefficients::LevelCoefficients(const Absorbed& absorbed, const Posterior& slopes,
                                     Index target)
    : others_(slopes), is_diagonal_(absorbed.table.factors() == 1), absorbed_(&absorbed) {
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
  covariance_ = [&absorbed, numbers](Index i, Index j) {
    if (absorbed.table.factors() == 1) return 1 / absorbed.first_weights[i];
    return absorbed.level_covariance().entry(absorbed.table, numbers[i], numbers[j]);
  };
}

LevelCoefficients::LevelCoefficients(const hierarchical::Fit& fit, const Posterior& population)
    : others_(population), is_diagonal_(fit.factors.size() == 1) {
  const Index p = fit.fixed_map.cols(), d = fit.features();
  Indices effects;
  Vector scales(fit.effects.size());
  for (const hierarchical::FittedFactor& factor : fit.factors) {
    if (factor.size() > 1) refuse("a categorical has no varying slopes");
    scales.segment(length(effects), factor.groups).setConstant(factor.root(0, 0));
    for (Index g = 0; g < factor.groups; ++g) effects.push_back(factor.first + g);
  }
  mean_ = scales.cwiseProduct(fit.effects(effects));

  // The regression of v on β, taken to [level, w] through the triangle of the kept features.
  Matrix root = fit.covariance.corner.bottomRightCorner(p, p);
  require_intact(cholesky(root), "the covariance of the effects");
  Indices rows(fit.has_intercept, 0);
  for (const Index j : fit.redundancy.kept) rows.push_back(1 + j);
  const Matrix on_fixed =
      solve_upper(root, solve_upper_transposed(root, fit.links(0, scales.size())));
  Matrix on_all = Matrix::Zero(d + 1, scales.size());
  on_all(rows, Eigen::all) =
      solve_upper_transposed(fit.fixed_map(rows, Eigen::all).eval(), on_fixed);
  on_all.bottomRows(d) += fit.centre * on_all.row(0);  // the level is b + centreᵀw
  links_ = on_all.bottomRows(d + fit.has_intercept)(Eigen::all, effects) * scales.asDiagonal();
  covariance_ = [&fit, effects, scales](Index i, Index j) {
    return scales[i] * scales[j] * fit.effect_covariance().given_fixed(fit, effects[i], effects[j]);
  };
}

Vector LevelCoefficients::deviations(const Sparse& weights) const {
  const Index p = links_.rows();
  if (!weights.by_rows || weights.columns != p + mean_.size())
    refuse("a contrast must weigh every parameter");
  Matrix on_others = Matrix::Zero(p, weights.rows);
  Vector variances = Vector::Zero(weights.rows);
  for (Index row = 0; row < weights.rows; ++row) {
    double null = 0, largest = 0;
    weights.for_each(row, [&](Index j, double weight) {
      poll_interrupt();
      if (j < p) {
        on_others(j, row) += weight;
        return;
      }
      on_others.col(row) += weight * links_.col(j - p);
      null += absorbed_ ? weight * null_[j - p] : 0;
      largest = std::max(largest, std::abs(weight));
      variances[row] += square(weight) * covariance_(j - p, j - p);
      if (is_diagonal_) return;
      weights.for_each(row, [&](Index i, double other) {
        if (i >= p && i < j) variances[row] += 2 * weight * other * covariance_(i - p, j - p);
      });
    });
    if (absorbed_ && largest > 0 && !absorbed_->is_determined(null / largest))
      variances[row] = kInfinity;
  }
  Vector found = (variances.array() > 0).select(others_.noise_variance() * variances, 0);
  if (p > 0) found += others_.contrasts(Matrix(on_others.transpose())).col(1).cwiseAbs2();
  return found.cwiseSqrt();
}

}  // namespace bayeslin
