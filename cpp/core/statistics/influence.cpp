#include "core/statistics/influence.hpp"

#include "core/base/memory.hpp"
#include "core/data/pass.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/vectors.hpp"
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

// `rows` has the influence of each row.
Influence held_influence(Matrix rows) {
  const auto held = std::make_shared<const Matrix>(std::move(rows));
  const auto squares = [held](const Matrix& turn) {
    const Matrix turned = turn.size() > 0 ? product(*held, turn) : Matrix();
    const Matrix& found = turn.size() > 0 ? turned : *held;
    Vector sums = Vector::Zero(found.rows());
    for (Index j = 0; j < found.cols(); ++j) sums += found.col(j).cwiseAbs2();
    return sums;
  };
  return {[held](const Vector& weights) { return gram(weights.cwiseSqrt().asDiagonal() * *held); },
          squares};
}

// Each row has `room` entries, and its influence is `map` times those.
struct MappedRows {
  Index room;
  Indices places;
  Vector values;
  Matrix map;

  Index rows() const { return values.size() / room; }

  // Writes entries `first` to `first + count` of row i under a map like this one.
  void apply(const Matrix& with, Index i, Index first, Index count, double* out) const {
    std::fill_n(out, count, 0.0);
    for (Index k = i * room; k < (i + 1) * room; ++k)
      add_multiple(values[k], &with(first, places[k]), count, out);
  }
};

// The work on a row is in proportion to its entries times the parameters, and not to their square.
Influence sparse_influence(MappedRows given) {
  const auto rows = std::make_shared<const MappedRows>(std::move(given));
  const auto products = [rows](const Vector& weights) {
    const Matrix& map = rows->map;
    Matrix sums = Matrix::Zero(map.rows(), map.cols());
    for_panels(map.rows(), 4 * volume(rows->rows(), rows->room, map.rows()),
               [&](Index first, Index count) {
                 Vector part(count);
                 for (Index i = 0; i < rows->rows(); ++i) {
                   rows->apply(map, i, first, count, part.data());
                   for (Index k = i * rows->room; k < (i + 1) * rows->room; ++k)
                     add_multiple(weights[i] * rows->values[k], part.data(), count,
                                  &sums(first, rows->places[k]));
                 }
               });
    return product(sums, Matrix(map.transpose()));
  };
  const auto squares = [rows](const Matrix& turn) {
    const Matrix map = turn.size() > 0 ? product(turn, rows->map) : rows->map;
    Vector found(rows->rows()), row(map.rows());
    for (Index i = 0; i < found.size(); ++i) {
      if (i % 1024 == 0) poll_interrupt();
      rows->apply(map, i, 0, row.size(), row.data());
      found[i] = squared_norm(row.data(), row.size());
    }
    return found;
  };
  return {products, squares};
}

Vector whitened_squares(const Posterior& fit, const Rows& rows, const Matrix& turn) {
  const Matrix basis = score_basis(fit);
  const Vector constants = std::sqrt(fit.base_leverage()) * Vector::Unit(basis.cols(), 0);
  const bool turns = turn.size() > 0;
  const SplitRows split(rows);
  const RowMap map(split, fit.mean, turns ? product(basis, turn) : basis,
                   turns ? Vector(turn * constants) : constants, RowMap::Use::norms);
  Vector found(rows.rows());
  for_each_block(
      split.plain, split.plain_part(fit.mean.origin), map.flops_per_row(), [&](Index size) {
        return [&, out = Block(size, 1)](Index first, Block& block, Upcoming next) mutable {
          map.squared_norms(first, block, out.column(0), next);
          std::copy_n(out.column(0), block.rows(), &found[first]);
        };
      });
  return found;
}

}  // namespace

Influence influence(const Posterior& fit, const Rows& rows) {
  if (is_mostly_by_level(rows)) {
    return {[&](const Vector& weights) { return whitened_products(fit, rows, weights); },
            [&](const Matrix& turn) { return whitened_squares(fit, rows, turn); }};
  }
  const Matrix basis = score_basis(fit);
  const Vector constants = std::sqrt(fit.base_leverage()) * Vector::Unit(basis.cols(), 0);
  return held_influence(mapped_rows(rows, fit.mean, basis, constants));
}

Influence influence(const Posterior& fit, const Absorbed& absorbed, const Data& data,
                    const FactorCodes& levels) {
  Buffer storage;
  return influence(fit, absorbed.within(data, levels, 0, storage).x);
}

// A row's influence on β is the covariance of β with the row's mean, over σ².
Influence influence(const Posterior& population, const hierarchical::Fit& fit, const Rows& rows,
                    const FactorCodes& groups) {
  const Index n = rows.rows(), d = fit.features(), p = fit.fixed_map.cols();
  const Centre centre{fit.centre, Vector::Zero(d)};
  const Precision& precision = *population.precision;
  const auto to_coef = fit.fixed_map.bottomRows(d);
  Matrix whiten = Matrix::Zero(precision.rank() + 1, p);
  if (population.has_intercept) {
    whiten.row(0) = std::sqrt(population.weight) *
                    (fit.fixed_map.row(0) + (population.mean - centre).transpose() * to_coef);
  }
  whiten.bottomRows(precision.rank()) =
      product(precision.dense_root().topRows(precision.rank()), to_coef);

  // A row has entries for 1, for its features and for its groups' effects.
  const SparseCopy copy(rows, fit.centre);
  const Sparse x = copy.matrix();
  MappedRows mapped{1 + SparseCopy::entries_in_row(rows), {}, {}, {}};
  Index at = mapped.room;
  for (const hierarchical::FittedFactor& factor : fit.factors) mapped.room += factor.size();
  mapped.places.resize(n * mapped.room);
  mapped.values.setOnes(n * mapped.room);
  for (Index i = 0; i < n; ++i) {
    Index k = i * mapped.room;
    x.for_each(i, [&](Index j, double value) {
      mapped.places[++k] = 1 + j;
      mapped.values[k] = value;
    });
  }
  Indices used, place_of(fit.effects.size(), -1);
  for (Index f = 0; f < length(fit.factors); at += fit.factors[f++].size()) {
    const hierarchical::FittedFactor& factor = fit.factors[f];
    const Index q = factor.size();
    Matrix to_effects = Matrix::Zero(d, q);
    to_effects(factor.varying, Eigen::all) = factor.centred_root.bottomRows(q - 1);
    const Matrix loadings = mapped_rows(rows, centre, to_effects, factor.centred_root.row(0));
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0; k < q; ++k) {
        const Index effect = factor.first + groups[f][i] * q + k;
        if (place_of[effect] < 0) {
          place_of[effect] = 1 + d + length(used);
          used.push_back(effect);
        }
        mapped.places[i * mapped.room + at + k] = place_of[effect];
        mapped.values[i * mapped.room + at + k] = loadings(i, k);
      }
    }
  }
  Matrix links(p, 1 + d + length(used));
  links.leftCols(1 + d) =
      product(fit.fixed_map, fit.covariance.corner.bottomRightCorner(p, p)).transpose();
  links.col(0) += links.middleCols(1, d) * (copy.shift() - fit.centre);
  for (Index k = 0; k < length(used); ++k) links.col(1 + d + k) = fit.links(used[k], 1);
  mapped.map = product(whiten, links);
  return sparse_influence(std::move(mapped));
}

}  // namespace bayeslin
