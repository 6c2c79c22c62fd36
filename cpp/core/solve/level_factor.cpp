#include "core/solve/level_factor.hpp"

#include <Eigen/SparseCholesky>
#include <atomic>
#include <numeric>
#include <utility>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/prefetch.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

using SparseTriangle = Eigen::SparseMatrix<double>;

constexpr double kTraceOfWeights = 1e-10;
constexpr double kMostFactorWork = 4e9;  // the factoring cannot be interrupted
constexpr Index kEntriesForCell = 4, kEntriesAnyway = 1 << 20, kEntriesAtMost = 1 << 28;

// Returns which factors are small. One such as the year links to nearly every place, and would be
// most of the work if its entries were found one by one. So its rows of S are kept dense.
std::vector<bool> small_factors(const CrossTable& table) {
  constexpr Index kSmall = 64;
  const Index largest = *std::max_element(table.sizes.begin() + 1, table.sizes.end());
  std::vector<bool> is_small;
  for (Index f = 1, dense = 0; f < table.factors(); ++f) {
    const Index size = table.sizes[f];
    is_small.push_back(size <= kSmall && size < largest &&
                       (dense + size) * table.all_places() <=
                           length(table.places) + kEntriesAnyway);
    if (is_small.back()) dense += size;
  }
  return is_small;
}

// The weight that each level of the first factor has at each place of a large factor, by level and
// by place, and the rows of S for the places of the small factors.
struct LevelProfiles {
  struct Entry {
    Code other;  // the place, or the level
    double weight;
  };
  Indices starts = {0}, place_starts;
  std::vector<Entry> entries, of_places;
  Vector totals;
  std::vector<bool> is_small;
  Indices dense_places, dense_row;  // the latter is for each place, and is negative if it has none
  Matrix dense;

  explicit LevelProfiles(const LevelEquations& equations)
      : place_starts(equations.table.all_places() + 2),
        totals(equations.first_weights.array() + equations.ridges[0]),
        is_small(small_factors(equations.table)),
        dense_row(equations.table.all_places(), -1) {
    const CrossTable& table = equations.table;
    for (Index f = 1; f < table.factors(); ++f) {
      for (Index g = 0; g < table.sizes[f] && is_small[f - 1]; ++g) {
        dense_row[table.first_place(f) + g] = length(dense_places);
        dense_places.push_back(table.first_place(f) + g);
      }
    }
    reserve_huge(entries, length(table.places));
    Matrix indicators =
        Matrix::Zero(round_up(length(dense_places), kPerCacheLine), table.all_places());
    for (Index k = 0; k < length(dense_places); ++k) indicators(k, dense_places[k]) = 1;
    if (indicators.rows() > 0) equations.sweep(indicators, {}, &dense, nullptr);
    table.for_profiles([&](Index, const Indices& used, const Vector& by_place, double) {
      for (const Index place : used) {
        if (dense_row[place] >= 0) continue;
        entries.push_back({Code(place), by_place[place]});
        ++place_starts[place + 2];
      }
      starts.push_back(length(entries));
    });
    std::partial_sum(place_starts.begin(), place_starts.end(), place_starts.begin());
    reserve_huge(of_places, length(entries));
    of_places.resize(entries.size());
    for (Index level = 0; level < table.sizes[0]; ++level) {
      for (Index i = starts[level]; i < starts[level + 1]; ++i)
        of_places[place_starts[entries[i].other + 1]++] = {Code(level), entries[i].weight};
    }
  }
};

// Calls add(row, value) for the terms of one column of S that involve a small factor, at and below
// the diagonal.
template <class Add>
void add_dense_terms(const LevelProfiles& profiles, Index place, Add add) {
  const Matrix& dense = profiles.dense;
  if (const Index row = profiles.dense_row[place]; row >= 0) {
    for (Index other = place; other < dense.cols(); ++other)
      if (dense(row, other) != 0) add(other, dense(row, other));
    return;
  }
  for (Index k = 0; k < length(profiles.dense_places); ++k) {
    const Index other = profiles.dense_places[k];
    if (other > place && dense(k, place) != 0) add(other, dense(k, place));
  }
}

// The same for the terms between the large factors.
template <class Add>
void add_sparse_terms(const CrossTable& table, const LevelProfiles& profiles, Index place,
                      Index factor, Add add) {
  const Index others = table.factors() - 1;
  const auto& is_small = profiles.is_small;
  const bool has_later =
      std::find(is_small.begin() + factor + 1, is_small.end(), false) != is_small.end();
  for (Index k = profiles.place_starts[place]; k < profiles.place_starts[place + 1]; ++k) {
    const auto [level, weight] = profiles.of_places[k];
    // The levels of a place lie all over the memory, so they are fetched ahead, in two stages.
    const Index last = length(profiles.of_places) - 1;
    const Index far = profiles.of_places[std::min(k + 16, last)].other;
    const auto* const near =
        profiles.entries.data() + profiles.starts[profiles.of_places[std::min(k + 8, last)].other];
    prefetch({&profiles.starts[far], kCacheLine});
    prefetch({&profiles.totals[far], kCacheLine});
    prefetch({near, 3 * kCacheLine});
    for (Index cell = table.starts[level]; has_later && cell < table.starts[level + 1]; ++cell) {
      const Index* const places = &table.places[cell * others];
      for (Index f = factor + 1; f < others && places[factor] == place; ++f)
        if (!is_small[f]) add(places[f], table.weights[cell]);
    }
    const double share = weight / profiles.totals[level];
    for (Index i = profiles.starts[level]; i < profiles.starts[level + 1]; ++i) {
      const auto [other, its_weight] = profiles.entries[i];
      if (other >= place) add(other, (other == place ? weight : 0) - share * its_weight);
    }
  }
}

// Returns the lower triangle of S with the trace added, or an empty matrix if it has more entries
// than `most`.
SparseTriangle form_lower(const LevelEquations& equations, Index most) {
  constexpr Index kTasks = 64;
  const CrossTable& table = equations.table;
  const Vector& weights = equations.place_weights;
  const Index count = table.all_places();
  const LevelProfiles profiles(equations);
  std::vector<std::vector<std::pair<int, double>>> columns(count);
  std::atomic<Index> entries = 0;
  parallel_for(kTasks, 8 * LevelFactor::work_to_form(table), [&](Index task) {
    Vector sums = Vector::Zero(count);
    Indices seen_in(count, -1), rows;
    for (Index place = task, factor = 0; place < count && entries <= most; place += kTasks) {
      while (place >= table.first_place(factor + 2)) ++factor;
      const auto add = [&](Index row, double value) {
        if (std::exchange(seen_in[row], place) != place) rows.push_back(row);
        sums[row] += value;
      };
      add_sparse_terms(table, profiles, place, factor, add);
      add_dense_terms(profiles, place, add);
      const double ridge = equations.ridges[factor + 1];
      add(place, weights[place] == 0 ? 1 : ridge > 0 ? ridge : kTraceOfWeights * weights[place]);
      std::sort(rows.begin(), rows.end());
      for (const Index row : rows) columns[place].emplace_back(row, std::exchange(sums[row], 0));
      entries += length(rows);
      rows.clear();
    }
  });
  if (entries > most) return {};
  SparseTriangle lower(count, count);
  lower.reserve(entries.load());
  for (Index place = 0; place < count; ++place) {
    lower.startVec(place);
    for (const auto& [row, value] : columns[place]) lower.insertBack(row, place) = value;
  }
  lower.finalize();
  return lower;
}

// Returns the multiplications that the factor takes, or infinity once it has `most` entries. Row k
// of the factor has the columns that lie between its own entries and k in the elimination tree.
double count_factor_work(const SparseTriangle& upper, Index most) {
  const Index size = upper.cols();
  Indices parent(size, -1), seen_in(size, -1), heights(size, 0);
  double work = 0;
  for (Index k = 0, entries = 0; k < size; ++k) {
    seen_in[k] = k;
    for (SparseTriangle::InnerIterator entry(upper, k); entry; ++entry) {
      for (Index j = entry.row(); seen_in[j] != k; j = parent[j], ++entries) {
        if (parent[j] < 0) parent[j] = k;
        seen_in[j] = k;
        work += double(++heights[j]);
      }
    }
    if (entries > most || work > kMostFactorWork) return kInfinity;
  }
  return work;
}

}  // namespace

struct LevelFactor::Parts {
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;  // a place's new number
  SparseTriangle ordered;
  Eigen::SimplicialLDLT<SparseTriangle, Eigen::Upper, Eigen::NaturalOrdering<int>> factor;
};

double LevelFactor::work_to_form(const CrossTable& table) {
  double work = 0;
  for (Index level = 0; level < table.sizes[0]; ++level)
    work += square(double((table.starts[level + 1] - table.starts[level]) * (table.factors() - 1)));
  return work;
}

LevelFactor::LevelFactor(const LevelEquations& equations) : parts_(std::make_unique<Parts>()) {
  const Index most =
      std::min(kEntriesForCell * length(equations.table.places) + kEntriesAnyway, kEntriesAtMost);
  const SparseTriangle lower = form_lower(equations, most / 2);
  if (lower.cols() == 0) return;
  Eigen::AMDOrdering<int>()(lower.selfadjointView<Eigen::Lower>(), parts_->order);
  parts_->order = parts_->order.inverse().eval();
  poll_interrupt();
  parts_->ordered.resize(lower.rows(), lower.cols());
  parts_->ordered.selfadjointView<Eigen::Upper>() =
      lower.selfadjointView<Eigen::Lower>().twistedBy(parts_->order);
  work_ = count_factor_work(parts_->ordered, most);
}

LevelFactor::~LevelFactor() = default;

bool LevelFactor::factor() {
  auto& found = parts_->factor.compute(parts_->ordered);
  parts_->ordered = {};
  return found.info() == Eigen::Success && (found.vectorD().array() > 0).all();
}

double LevelFactor::log_det() const { return parts_->factor.vectorD().array().log().sum(); }

Matrix LevelFactor::solve(const Matrix& right) const {
  const SparseTriangle& lower = parts_->factor.matrixL().nestedExpression();
  const auto& numbers = parts_->order.indices();
  const Index width = right.rows(), size = right.cols();
  Matrix values(width, size);
  values(Eigen::all, numbers) = right;
  for (Index j = 0; j < size; ++j) {
    for (SparseTriangle::InnerIterator entry(lower, j); entry; ++entry)
      add_multiple(-entry.value(), &values(0, j), width, &values(0, entry.row()));
  }
  values *= parts_->factor.vectorD().cwiseInverse().asDiagonal();
  for (Index j = size - 1; j >= 0; --j) {
    for (SparseTriangle::InnerIterator entry(lower, j); entry; ++entry)
      add_multiple(-entry.value(), &values(0, entry.row()), width, &values(0, j));
  }
  return values(Eigen::all, numbers);
}

}  // namespace bayeslin
