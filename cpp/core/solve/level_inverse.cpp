#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/level_covariance.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin {
namespace {

// Returns S less the ridges of its own places.
Matrix bare_complement(const LevelEquations& equations) {
  const CrossTable& table = equations.table;
  const Index others = table.factors() - 1;
  Matrix whole = Matrix::Zero(table.all_places(), table.all_places());
  for (Index cell = 0; cell < table.weights.size(); ++cell) {
    const Index* const cell_places = &table.places[cell * others];
    for (Index f = 0; f < others * others; ++f)
      whole(cell_places[f % others], cell_places[f / others]) += table.weights[cell];
  }
  table.for_profiles([&](Index, const Indices& used, const Vector& by_place, double total) {
    for (const Index j : used) {
      const double share = by_place[j] / (total + equations.ridges[0]);
      for (const Index i : used) whole(i, j) -= by_place[i] * share;
    }
  });
  return whole;
}

// Without ridges, holding one level of each component at zero removes the plain null space.
Indices free_places(const LevelEquations& equations) {
  const CrossTable& table = equations.table;
  Indices kept;
  for (Index f = 1; f < table.factors(); ++f) {
    const Indices first = table.components(0, f);
    for (Index i = 0; i < table.sizes[f]; ++i) {
      if (first[i] != i || equations.ridges[f] > 0) kept.push_back(table.first_place(f) + i);
    }
  }
  return kept;
}

}  // namespace

LevelInverse::LevelInverse(const LevelEquations& equations, bool is_plain) {
  constexpr double kRoundingOfRoot = 1e-6;
  const CrossTable& table = equations.table;
  const Index count = table.all_places();
  require_memory(double(count), double(count), 3, "Absorb fewer levels");
  const Vector ridges = equations.place_ridges();
  const Vector scale = (equations.place_weights + ridges).cwiseSqrt().cwiseInverse();
  Indices kept = free_places(equations);
  const auto scaled_complement = [&] {
    Matrix whole = bare_complement(equations);
    whole.diagonal() += ridges;
    return Matrix(scale(kept).asDiagonal() * whole(kept, kept) * scale(kept).asDiagonal());
  };
  Matrix root = scaled_complement();
  if (!kept.empty() && !(is_plain && cholesky(root))) {
    if (is_plain) root = scaled_complement();
    RankReveal found = reveal_by_cholesky(root, Matrix(length(kept), 0),
                                          Vector::Constant(length(kept), kRoundingOfRoot));
    for (Index& i : found.kept) i = kept[i];
    kept = std::move(found.kept);
    root = std::move(found.root);
  }
  rank_ = length(kept);
  for (Index j = 0; j < rank_ && ridges.any(); ++j)
    traces_.log_det += std::log(square(root(j, j) / scale[kept[j]]) / ridges[kept[j]]);
  if (rank_ > 0) root = row_gram(invert_upper(root));
  inverse_.setZero(count, count);
  for (Index j = 0; j < rank_; ++j) {
    for (Index i = 0; i < rank_; ++i)
      inverse_(kept[i], kept[j]) = root(i, j) * scale[kept[i]] * scale[kept[j]];
  }
  if (ridges.any())
    traces_.decided = bare_complement(equations).cwiseProduct(inverse_).colwise().sum();

  pivots_.resize(table.sizes[0] + 1);
  pivots_ << equations.first_weights.array() + equations.ridges[0], equations.first_weights.sum();
  traces_.of_shares.setZero(table.sizes[0]);
  table.for_profiles([&](Index level, const Indices& used, const Vector& by_place, double) {
    for (const Index j : used) {
      double sum = 0;
      for (const Index i : used) sum += inverse_(i, j) * by_place[i];
      traces_.of_shares[level] += sum / pivots_[level] * (by_place[j] / pivots_[level]);
    }
  });
  add_typical_levels(equations);
}

void LevelInverse::add_typical_levels(const LevelEquations& equations) {
  const CrossTable& table = equations.table;
  for (Index f = 1; f < table.factors(); ++f) {
    const Index first = table.first_place(f), place = first + table.sizes[f];
    const auto weights = equations.place_weights.segment(first, table.sizes[f]);
    const Vector shares = weights / weights.sum();
    Vector mixed = product(inverse_.middleCols(first, shares.size()), shares);
    mixed[place] = mixed.segment(first, shares.size()).dot(shares);
    inverse_.col(place) = mixed;
    inverse_.row(place) = mixed;
    typical_.push_back(place);
  }
}

// Returns the sum of c times value_at(place), for the shares c of a first level.
template <class Value>
double LevelInverse::share_of(const CrossTable& table, Index level, Value value_at) const {
  const Index others = table.factors() - 1;
  double sum = 0;
  if (level == table.sizes[0]) {
    for (const Index place : typical_) sum += value_at(place);
    return sum;
  }
  for (Index cell = table.starts[level]; cell < table.starts[level + 1]; ++cell) {
    for (Index f = 0; f < others; ++f)
      sum += table.weights[cell] * value_at(table.places[cell * others + f]);
  }
  return sum / pivots_[level];
}

double LevelInverse::entry(const CrossTable& table, Index i, Index j) const {
  if (i > j) std::swap(i, j);
  const Index first = table.sizes[0] + 1;
  if (i >= first) return inverse_(i - first, j - first);
  const auto with_place = [&](Index place) {
    return share_of(table, i, [&](Index other) { return inverse_(other, place); });
  };
  if (j >= first) return -with_place(j - first);
  if (i == j && i < table.sizes[0]) return 1 / pivots_[i] + traces_.of_shares[i];
  return share_of(table, j, with_place) + (j == table.sizes[0] ? 1 / pivots_[j] : 0);
}

}  // namespace bayeslin
