#include "core/data/sample.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bayeslin {
namespace {

// Partially sorts the values, so that each of the increasing `ranks` holds the value of that rank.
void select_ranks(double* values, Index from, Index to, const Index* ranks, Index count) {
  if (count == 0) return;
  const Index half = count / 2, rank = ranks[half];
  std::nth_element(values + from, values + rank, values + to);
  select_ranks(values, from, rank, ranks, half);
  select_ranks(values, rank + 1, to, ranks + half + 1, count - half - 1);
}

}  // namespace

SpreadRows spread_rows(Index first, Index count, double share) {
  constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;  // 2⁶⁴ / φ
  const auto fraction = [](Index i) { return double(std::uint64_t(i) * kGolden >> 11) * 0x1p-53; };
  const auto is_kept = [&](Index place) { return fraction(first + place) < share; };
  // From a kept row, the next is one of three distances away (Slater, "Gaps and steps for the
  // sequence nθ mod 1", 1967).
  Index up = 1, down = 1, place = 0;
  while (up < count && !(fraction(up) < share)) ++up;
  while (down < count && !(fraction(down) > 1 - share)) ++down;
  while (place < count && !is_kept(place)) ++place;
  const auto [shorter, longer] = std::minmax(up, down);
  SpreadRows found;
  while (place < count) {
    found.places.push_back(place);
    found.fractions.push_back(fraction(first + place));
    place += is_kept(place + shorter) ? shorter : is_kept(place + longer) ? longer : up + down;
  }
  return found;
}

Vector weighted_quantiles(const Vector& values, const Vector& weights, const Vector& shares) {
  // This keeps a rank that is a whole number from depending on rounding error.
  constexpr double kJustShort = 1 - 1e-12;
  const Index n = values.size();
  Vector found(shares.size());
  if (weights.minCoeff() == weights.maxCoeff()) {
    Indices ranks;
    for (const double share : shares)
      ranks.push_back(std::min(Index(kJustShort * share * double(n)), n - 1));
    Indices distinct = ranks;
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    Vector placed = values;
    select_ranks(placed.data(), 0, n, distinct.data(), length(distinct));
    for (Index k = 0; k < shares.size(); ++k) found[k] = placed[ranks[k]];
    return found;
  }
  std::vector<std::pair<double, double>> sorted;
  for (Index i = 0; i < n; ++i) {
    if (weights[i] > 0) sorted.emplace_back(values[i], weights[i]);
  }
  std::sort(sorted.begin(), sorted.end());
  const double total = kJustShort * weights.sum();
  double below = sorted[0].second;
  for (Index k = 0, i = 0; k < shares.size(); ++k) {
    while (i + 1 < length(sorted) && below <= shares[k] * total) below += sorted[++i].second;
    found[k] = sorted[i].first;
  }
  return found;
}

}  // namespace bayeslin
