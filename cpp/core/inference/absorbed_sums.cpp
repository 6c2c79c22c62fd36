// Weighted sums of absorbed fits: over their levels, and over their columns.
#include "core/inference/absorbed.hpp"
#include "core/linalg/products.hpp"
#include "core/solve/crossed.hpp"

namespace bayeslin {

Matrix Absorbed::weighted_levels(const Matrix& weights) const {
  const Index p = columns(), count = table.sizes[0], sums = weights.cols();
  if (weights.rows() != 1 + count + table.all_places() - (table.factors() - 1))
    refuse("the weights do not match the levels");
  const Index width = round_up(sums, kPerCacheLine);
  const auto spread = [&](Index row, const VectorView& of_levels) {
    const Matrix given = weights.middleRows(row, of_levels.size()).transpose();
    const Vector rest = weights.row(0).transpose() - given.rowwise().sum();
    return Matrix(given + rest * of_levels.transpose() / total_weight);
  };
  Matrix on_first = Matrix::Zero(width, count), on_others = Matrix::Zero(width, table.all_places());
  on_first.topRows(sums) = spread(1, first_weights);
  for (Index f = 1, row = 1 + count; f < table.factors(); row += table.sizes[f++]) {
    const Index start = table.first_place(f), size = table.sizes[f];
    on_others.block(0, start, sums, size) = spread(row, place_weights.segment(start, size));
  }
  Matrix fits = product(first.leftCols(count), Matrix(on_first.transpose()));
  fits.middleRows(p, p) += fits.topRows(p).eval();
  Matrix effects = on_first * first_weights.cwiseInverse().asDiagonal();
  Vector variances = effects.cwiseProduct(on_first).rowwise().sum();
  if (table.factors() > 1) {
    fits.bottomRows(p + 1) += product(others, Matrix(on_others.transpose()));
    const Vector sizes = on_first.cwiseAbs().rowwise().sum() + on_others.cwiseAbs().rowwise().sum();
    const LevelEquations posed = equations();
    Matrix found = Matrix::Zero(width, table.all_places()), right;
    posed.sweep(found, effects, &right, nullptr);
    right = on_others - right;
    for (Index k = 0; k < sums; ++k) {
      if (sizes[k] == 0 || is_determined(fits(2 * p, k) / sizes[k])) continue;
      variances[k] = kInfinity;
      right.row(k).setZero();
    }
    constexpr double kTolerance = 1e-8, kLeast = 1e-150;
    const Vector tolerances = (kTolerance * sizes / std::sqrt(total_weight)).cwiseMax(kLeast);
    Matrix residual = right;
    CrossedSolver(posed).solve(residual, tolerances, found);
    variances += found.cwiseProduct(right).rowwise().sum().cwiseMax(0.0);
  }
  Matrix result(features + 1, sums);
  result.topRows(features) = fits.block(p, 0, features, sums);
  result.row(features) = variances.head(sums);
  return result;
}

Absorbed Absorbed::mapped(const Matrix& map, Index n_features) const {
  const Index p = columns(), q = map.cols();
  if (map.rows() != p || n_features < 0 || n_features >= q)
    refuse("the map does not match the levels");
  Absorbed found = *this;
  found.features = n_features;
  found.targets = q - n_features;
  found.first.resize(2 * q + 1, first.cols());
  found.first.topRows(q) = transposed_product(map, first.topRows(p));
  found.first.middleRows(q, q) = transposed_product(map, first.middleRows(p, p));
  found.first.row(2 * q) = first.row(2 * p);
  found.others.resize(q + 1, others.cols());
  found.others.topRows(q) = transposed_product(map, others.topRows(p));
  found.others.row(q) = others.row(p);
  found.norms = map.cwiseAbs().transpose() * norms;  // a bound, which serves to judge rounding
  if (refined_errors_.size() > 0)
    found.refined_errors_ = map.cwiseAbs().transpose() * refined_errors_;
  return found;
}

}  // namespace bayeslin
