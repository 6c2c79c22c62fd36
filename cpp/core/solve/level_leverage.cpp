#include "core/solve/level_leverage.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin {
namespace {

// Returns S on the `kept` places, each scaled by the root of its weight.
Matrix scaled_complement(const CrossTable& table, const Indices& kept, const Vector& scale) {
  const Index others = table.factors() - 1;
  Matrix whole = Matrix::Zero(table.all_places(), table.all_places());
  for (Index cell = 0; cell < table.weights.size(); ++cell) {
    const Index* const cell_places = &table.places[cell * others];
    for (Index f = 0; f < others * others; ++f)
      whole(cell_places[f % others], cell_places[f / others]) += table.weights[cell];
  }
  table.for_profiles([&](Index, const Indices& used, const Vector& by_place, double total) {
    for (const Index j : used) {
      const double share = by_place[j] / total;
      for (const Index i : used) whole(i, j) -= by_place[i] * share;
    }
  });
  Matrix scaled(length(kept), length(kept));
  for (Index j = 0; j < length(kept); ++j) {
    for (Index i = 0; i < length(kept); ++i)
      scaled(i, j) = whole(kept[i], kept[j]) * scale[kept[i]] * scale[kept[j]];
  }
  return scaled;
}

}  // namespace

LevelLeverage::LevelLeverage(const CrossTable& table, const Vector& place_weights, bool is_plain) {
  constexpr double kRoundingOfRoot = 1e-6;
  const Index count = table.all_places(), levels = count - (table.factors() - 1);
  if (levels > kMostLevels) {
    refuse("the absorbed factors have ", levels, " levels besides those of the largest, and ",
           "intervals for rows, leverages, HC2 and HC3 take at most ", kMostLevels,
           ". Means, and the other covariances, have no such limit");
  }
  require_memory(double(count), double(count), 3, "Absorb fewer levels");
  // Holding one level of each component at zero removes the plain null space.
  Indices kept;
  for (Index f = 1; f < table.factors(); ++f) {
    const Indices first = table.components(0, f);
    for (Index i = 0; i < table.sizes[f]; ++i) {
      if (first[i] != i) kept.push_back(table.first_place(f) + i);
    }
    typical_.push_back(table.first_place(f + 1) - 1);
  }
  const Vector scale = place_weights.cwiseSqrt().cwiseInverse();
  Matrix root = scaled_complement(table, kept, scale);
  if (!kept.empty() && !(is_plain && cholesky(root))) {
    if (is_plain) root = scaled_complement(table, kept, scale);
    RankReveal found = reveal_by_cholesky(root, Matrix(length(kept), 0),
                                          Vector::Constant(length(kept), kRoundingOfRoot));
    for (Index& i : found.kept) i = kept[i];
    kept = std::move(found.kept);
    root = std::move(found.root);
  }
  rank_ = length(kept);
  if (rank_ > 0) root = row_gram(invert_upper(root));
  inverse_.setZero(count, count);
  for (Index j = 0; j < rank_; ++j) {
    for (Index i = 0; i < rank_; ++i)
      inverse_(kept[i], kept[j]) = root(i, j) * scale[kept[i]] * scale[kept[j]];
  }
  for (Index f = 1; f < table.factors(); ++f) {
    const auto weights = place_weights.segment(table.first_place(f), table.sizes[f]);
    const Vector shares = weights / weights.sum();
    const Index place = typical_[f - 1], first = table.first_place(f);
    Vector mixed = product(inverse_.middleCols(first, shares.size()), shares);
    mixed[place] = mixed.segment(first, shares.size()).dot(shares);
    inverse_.col(place) = mixed;
    inverse_.row(place) = mixed;
  }
  of_shares_.setZero(table.sizes[0] + 1);
  table.for_profiles([&](Index level, const Indices& used, const Vector& by_place, double total) {
    for (const Index j : used) {
      double sum = 0;
      for (const Index i : used) sum += inverse_(i, j) * by_place[i];
      of_shares_[level] += sum / total * (by_place[j] / total);
    }
  });
  for (const Index j : typical_) {
    for (const Index i : typical_) of_shares_[table.sizes[0]] += inverse_(i, j);
  }
}

double LevelLeverage::at(const CrossTable& table, Index level, const Index* places) const {
  const Index others = table.factors() - 1;
  const auto against = [&](const Index* theirs) {
    double sum = 0;
    for (Index f = 0; f < others; ++f) {
      for (Index g = 0; g < others; ++g) sum += inverse_(theirs[g], places[f]);
    }
    return sum;
  };
  const bool is_typical = level == table.sizes[0];
  double cross = is_typical ? against(typical_.data()) : 0, total = is_typical;
  for (Index cell = table.starts[level]; !is_typical && cell < table.starts[level + 1]; ++cell) {
    cross += table.weights[cell] * against(&table.places[cell * others]);
    total += table.weights[cell];
  }
  return std::max(against(places) - 2 * cross / total + of_shares_[level], 0.0);
}

}  // namespace bayeslin
