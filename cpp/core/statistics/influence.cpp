#include "core/statistics/influence.hpp"

#include "core/base/memory.hpp"
#include "core/data/pass.hpp"
#include "core/linalg/products.hpp"
#include "core/posterior/row_map.hpp"
#include "core/statistics/scores.hpp"

namespace bayeslin {
namespace {

// Returns (x - mean)ᵀ map + constants for each row.
Matrix mapped_rows(const Rows& rows, const Centre& mean, const Matrix& map,
                   const Vector& constants) {
  if (rows.columns() != map.rows()) refuse("the rows do not match the fit");
  require_memory(double(rows.rows()), double(map.cols()), 4, "Use noise=\"constant\"");
  Matrix found(rows.rows(), map.cols());
  const SplitRows split(rows);
  const RowMap row_map(split, mean, map, constants, RowMap::Use::values);
  const Vector origin = split.plain_part(mean.origin);
  for_each_block(split.plain, origin, row_map.flops_per_row(), [&](Index capacity) {
    return
        [&, out = Block(capacity, map.cols())](Index first, Block& block, Upcoming next) mutable {
          row_map.apply(first, block, out, next);
          for (Index j = 0; j < map.cols(); ++j)
            std::copy_n(out.column(j), block.rows(), &found(first, j));
        };
  });
  return found;
}

}  // namespace

Matrix influence(const Posterior& fit, const Rows& rows) {
  const Matrix basis = score_basis(fit);
  return mapped_rows(rows, fit.mean, basis,
                     std::sqrt(fit.base_leverage()) * Vector::Unit(basis.cols(), 0));
}

Matrix influence(const Posterior& fit, const Absorbed& absorbed, const Data& data,
                 const FactorCodes& levels) {
  Buffer storage;
  return influence(fit, absorbed.within(data, levels, 0, storage).x);
}

// A row's influence on β is the covariance of β with the row's mean, over σ².
Matrix influence(const Posterior& population, const hierarchical::Fit& fit, const Rows& rows,
                 const FactorCodes& groups) {
  const Index n = rows.rows(), d = fit.features(), p = fit.fixed_map.cols();
  const Centre centre{fit.centre, Vector::Zero(d)};
  const Matrix to_fixed = product(fit.fixed_map, fit.covariance.corner.bottomRightCorner(p, p));
  Matrix on_fixed = mapped_rows(rows, centre, to_fixed.bottomRows(d), to_fixed.row(0));
  for (Index f = 0; f < length(fit.factors); ++f) {
    const hierarchical::FittedFactor& factor = fit.factors[f];
    const Index q = factor.size();
    Matrix to_effects = Matrix::Zero(d, q);
    to_effects(factor.varying, Eigen::all) = factor.centred_root.bottomRows(q - 1);
    const Matrix loadings = mapped_rows(rows, centre, to_effects, factor.centred_root.row(0));
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0, stride = 1; k < q; ++k) {
        const double* const border =
            fit.covariance.border_of(factor.first + groups[f][i] * q + k, stride);
        for (Index j = 0; j < p; ++j) on_fixed(i, j) += loadings(i, k) * border[j * stride];
      }
    }
  }
  const Precision& precision = *population.precision;
  const auto to_coef = fit.fixed_map.bottomRows(d);
  Matrix whiten = Matrix::Zero(precision.rank() + 1, p);
  if (population.has_intercept) {
    whiten.row(0) = std::sqrt(population.weight) *
                    (fit.fixed_map.row(0) + (population.mean - centre).transpose() * to_coef);
  }
  whiten.bottomRows(precision.rank()) =
      product(precision.dense_root().topRows(precision.rank()), to_coef);
  return product(on_fixed, Matrix(whiten.transpose()));
}

}  // namespace bayeslin
