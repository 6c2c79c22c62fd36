#include "core/solve/cross_table.hpp"

#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

// Returns the level at which a part begins, if the cells are shared evenly between the parts.
Index first_level(const Indices& starts, Index part, Index parts) {
  return std::lower_bound(starts.begin(), starts.end(), starts.back() * part / parts) -
         starts.begin();
}

}  // namespace

Index CrossTable::first_place(Index factor) const {
  return std::accumulate(sizes.begin() + 1, sizes.begin() + factor, factor - 1);
}

// Each part of a pass adds to a separate matrix, so there are few parts unless that is small.
Index CrossTable::parts_of_pass() const {
  constexpr Index kMostParts = 8, kLeastCells = 1 << 15, kCellsPerPlace = 8;
  Index parts = 1;
  while (parts < kMostParts &&
         2 * parts * std::max(kLeastCells, kCellsPerPlace * all_places()) <= weights.size())
    parts *= 2;
  return parts;
}

void CrossTable::sweep(double ridge, const Matrix& in, const Matrix& given, Matrix* out,
                       Matrix* means) const {
  const Index parts = parts_of_pass();
  const Cells cells{starts.data(), places.data(), weights.data(), factors() - 1, ridge};
  if (out) out->setZero(in.rows(), in.cols());
  // A place's numbers are read once for each of its cells, so they must not straddle cache lines.
  Buffer aligned(in.size());
  aligned.head(in.size()) = in.reshaped();
  parallel_in_order(parts, 8.0 * double(length(places) * in.rows()), [&](Index part) {
    const auto sums = std::make_shared<Buffer>(out ? in.size() : 0);
    sweep_cells(cells, first_level(starts, part, parts), first_level(starts, part + 1, parts),
                in.rows(), aligned.data(), given.size() > 0 ? given.data() : nullptr,
                out ? sums->data() : nullptr, means ? means->data() : nullptr);
    return [out, sums] {
      if (out) add_multiple(1, sums->data(), out->size(), out->data());
    };
  });
}

Vector CrossTable::diagonal(double ridge) const {
  const Index parts = parts_of_pass();
  Vector total = Vector::Zero(all_places());
  parallel_in_order(parts, 16.0 * double(length(places)), [&](Index part) {
    Vector sums = Vector::Zero(total.size());
    for_profiles(first_level(starts, part, parts), first_level(starts, part + 1, parts),
                 [&](Index, const Indices& used, const Vector& by_place, double weight) {
                   const double inverse = 1 / (weight + ridge);
                   for (const Index place : used)
                     sums[place] +=
                         by_place[place] * ((weight - by_place[place] + ridge) * inverse);
                 });
    return [&total, sums = std::move(sums)] { total += sums; };
  });
  return total;
}

void CrossTable::for_profiles(Index first, Index end, const Visit& visit) const {
  const Index others = factors() - 1;
  Vector by_place = Vector::Zero(all_places());
  Indices used;
  for (Index level = first; level < end; ++level) {
    if (level % 256 == 0) poll_interrupt();
    // Every place is written down, and kept only if it is new, since a branch could not foresee it.
    used.resize((starts[level + 1] - starts[level]) * others);
    Index count = 0;
    double total = 0;
    for (Index cell = starts[level]; cell < starts[level + 1]; ++cell) {
      const double weight = weights[cell];
      total += weight;
      for (Index f = 0; f < others; ++f) {
        const Index place = used[count] = places[cell * others + f];
        count += by_place[place] == 0;
        by_place[place] += weight;
      }
    }
    used.resize(count);
    visit(level, used, by_place, total);
    for (const Index place : used) by_place[place] = 0;
  }
}

Indices CrossTable::components(Index g, Index f) const {
  const Index others = factors() - 1, from_g = g > 0 ? first_place(g) : 0, from_f = first_place(f);
  Indices parent(sizes[f]), first_met(sizes[g], -1);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](Index i) {
    while (parent[i] != i) i = parent[i] = parent[parent[i]];
    return i;
  };
  for (Index level = 0, count = sizes[f]; level < sizes[0] && count > 1; ++level) {
    for (Index cell = starts[level]; cell < starts[level + 1]; ++cell) {
      const Index* const cell_places = &places[cell * others];
      Index& met = first_met[g > 0 ? cell_places[g - 1] - from_g : level];
      if (met < 0) met = cell_places[f - 1] - from_f;
      if (met == cell_places[f - 1] - from_f) continue;
      const Index a = root(met), b = root(cell_places[f - 1] - from_f);
      parent[std::max(a, b)] = std::min(a, b);
      count -= a != b;
    }
  }
  for (Index i = 0; i < sizes[f]; ++i) parent[i] = root(i);
  return parent;
}

void CrossTable::validate() const {
  const auto is_count = [](Index size) {
    return size > 0 && size <= std::numeric_limits<Code>::max();
  };
  require_intact(factors() > 0 && std::all_of(sizes.begin(), sizes.end(), is_count), "a factor");
  if (factors() == 1) return;
  const Index others = factors() - 1;
  bool is_intact = length(starts) == sizes[0] + 1 && starts[0] == 0 &&
                   starts.back() == weights.size() && length(places) == weights.size() * others &&
                   weights.allFinite() && (weights.array() > 0).all();
  is_intact = is_intact && std::is_sorted(starts.begin(), starts.end());
  for (Index f = 1; f <= others && is_intact; ++f) {
    for (Index i = f - 1, first = first_place(f); i < length(places); i += others)
      is_intact = is_intact && places[i] >= first && places[i] < first + sizes[f];
  }
  require_intact(is_intact, "the table of the factors");
}

bool CrossTable::has_every_level() const {
  return std::adjacent_find(starts.begin(), starts.end()) == starts.end();
}

namespace {

// Adds up the cells that are alike in each level from `first` to `end`, and moves the others up to
// where these levels begin. Each level's new end goes to `ends`.
void add_up_alike(CrossTable& table, Index first, Index end, Indices& ends) {
  const Index others = table.factors() - 1;
  const Indices& starts = table.starts;
  Index* const places = table.places.data();
  double* const weights = table.weights.data();
  Index longest = 0;
  for (Index level = first; level < end; ++level)
    longest = std::max(longest, starts[level + 1] - starts[level]);
  // The hash table uses open addressing. A slot counts as empty if its cell belongs to an earlier
  // level.
  int bits = 12;
  while ((Index(1) << bits) < 2 * longest) ++bits;
  Indices slots(size_t(1) << bits, -1);
  for (Index level = first, kept = starts[first]; level < end; ends[level++] = kept) {
    const Index begun = kept;
    for (Index cell = starts[level]; cell < starts[level + 1]; ++cell) {
      const Index* const cell_places = places + cell * others;
      std::uint64_t hash = 0;
      for (Index f = 0; f < others; ++f)
        hash = (hash + std::uint64_t(cell_places[f])) * 0x9E3779B97F4A7C15;
      size_t at = hash >> (64 - bits);
      while (slots[at] >= begun &&
             !std::equal(cell_places, cell_places + others, places + slots[at] * others))
        at = (at + 1) & (slots.size() - 1);
      if (slots[at] >= begun) {
        weights[slots[at]] += weights[cell];
        continue;
      }
      for (Index f = 0; f < others; ++f) places[kept * others + f] = cell_places[f];
      weights[slots[at] = kept++] = weights[cell];
    }
  }
}

// Closes the gaps that add_up_alike has left between the ranges of levels that `bounds` mark.
void close_gaps(CrossTable& table, const Indices& bounds, const Indices& ends) {
  const Index others = table.factors() - 1;
  Index* const places = table.places.data();
  double* const weights = table.weights.data();
  Indices starts(table.starts.size());
  for (Index part = 0; part + 1 < length(bounds); ++part) {
    const Index first = bounds[part], end = bounds[part + 1];
    const Index from = table.starts[first], to = starts[first];
    for (Index level = first; level < end; ++level) starts[level + 1] = ends[level] - from + to;
    if (from == to) continue;
    std::copy_n(places + from * others, (starts[end] - to) * others, places + to * others);
    std::copy_n(weights + from, starts[end] - to, weights + to);
  }
  table.starts = std::move(starts);
  table.places.resize(table.starts.back() * others);
  if (2 * table.places.size() < table.places.capacity()) table.places.shrink_to_fit();
  table.weights.conservativeResize(table.starts.back());
}

// Sorts cells by their first level, and adds up those that are alike. for_each_cell(visit) calls
// visit(level, weight, place_of) for each, where place_of(f) is its place in the other factor f.
// Each thread looks through all the cells for those of its own range of levels.
template <class ForEachCell>
CrossTable sorted_cells(Indices sizes, Index cells, ForEachCell for_each_cell) {
  constexpr Index kMostParts = 4, kLeastCells = 1 << 16;
  const Index others = length(sizes) - 1, levels = sizes[0];
  require_memory(double(cells), double(others + 1), 3,
                 "It counts the rows in each combination of levels. Absorb fewer factors");
  CrossTable table{std::move(sizes), Indices(levels + 1), {}, {}};
  Indices& starts = table.starts;
  for_each_cell([&](Index level, double, auto) { ++starts[level + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  reserve_huge(table.places, starts.back() * others);
  table.places.resize(starts.back() * others);
  table.weights.resize(starts.back());
  prefer_huge_pages(table.weights);

  const Index parts = std::min({Index(thread_count()), kMostParts, 1 + cells / kLeastCells});
  Indices bounds(parts + 1, levels), ends = starts;
  for (Index part = 0; part < parts; ++part) bounds[part] = first_level(starts, part, parts);
  parallel_for(parts, 64 * double(cells), [&](Index part) {
    const Index first = bounds[part], end = bounds[part + 1];
    for_each_cell([&](Index level, double weight, auto place_of) {
      if (level < first || level >= end) return;
      const Index cell = ends[level]++;
      for (Index f = 0; f < others; ++f) table.places[cell * others + f] = place_of(f);
      table.weights[cell] = weight;
    });
    poll_interrupt();
    add_up_alike(table, first, end, ends);
  });
  close_gaps(table, bounds, ends);
  return table;
}

}  // namespace

CrossTable count_cells(Indices sizes, const Data& data, const FactorCodes& codes) {
  const CrossTable shape{sizes, {}, {}, {}};
  Indices first_places;
  for (Index f = 1; f < shape.factors(); ++f) first_places.push_back(shape.first_place(f));
  const Index count = data.rows();
  const auto has_typical = [&](const Code* levels) {
    return std::accumulate(levels, levels + count, Code(0), std::bit_or<>()) < 0;
  };
  // If every row counts once, no weights are written out.
  Vector weights(data.weight || std::any_of(codes.begin(), codes.end(), has_typical) ? count : 0);
  data.weights(0, weights.size(), weights.data());
  for (const Code* const levels : codes) {
    for (Index i = 0; i < weights.size(); ++i)
      if (levels[i] < 0) weights[i] = 0;
  }
  return sorted_cells(std::move(sizes), count, [&](auto visit) {
    const double* const given = weights.size() > 0 ? weights.data() : nullptr;
    const Code* const levels = codes[0];
    for (Index i = 0; i < count; ++i) {
      if (const double weight = given ? given[i] : 1; weight > 0)
        visit(levels[i], weight, [&](Index f) { return first_places[f] + codes[f + 1][i]; });
    }
  });
}

CrossTable merge_cells(Indices sizes, const std::vector<PlacedTable>& parts) {
  const CrossTable shape{sizes, {}, {}, {}};
  Index cells = 0;
  for (const PlacedTable& part : parts) cells += part.table->weights.size();
  return sorted_cells(std::move(sizes), cells, [&](auto visit) {
    for (const auto& [table, factors, levels] : parts) {
      const Index others = table->factors() - 1;
      Indices from(factors.size()), to(factors.size()), found(factors.size());
      for (Index f = 0; f <= others; ++f) {
        from[f] = factors[f] > 0 ? table->first_place(factors[f]) : 0;
        to[f] = f > 0 ? shape.first_place(f) : 0;
      }
      for (Index level = 0; level < table->sizes[0]; ++level) {
        for (Index cell = table->starts[level]; cell < table->starts[level + 1]; ++cell) {
          for (Index f = 0; f <= others; ++f) {
            const Index own =
                factors[f] > 0 ? table->places[cell * others + factors[f] - 1] : level;
            found[f] = to[f] + levels[f][own - from[f]];
          }
          visit(found[0], table->weights[cell], [&](Index f) { return found[f + 1]; });
        }
      }
    }
  });
}

}  // namespace bayeslin
