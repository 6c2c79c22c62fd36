#include "core/data/sample.hpp"

#include <algorithm>
#include <utility>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/scales.hpp"

namespace bayeslin {
namespace {

// Puts the values of these rising ranks in their sorted places.
void select_ranks(double* values, Index from, Index to, const Index* ranks, Index count) {
  if (count == 0) return;
  const Index half = count / 2, rank = ranks[half];
  std::nth_element(values + from, values + rank, values + to);
  select_ranks(values, from, rank, ranks, half);
  select_ranks(values, rank + 1, to, ranks + half + 1, count - half - 1);
}

}  // namespace

void Sample::add(const Data& data) {
  constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;  // 2⁶⁴ / φ
  constexpr Index kRowsInTask = 256;
  std::vector<std::pair<Index, bool>> layout;
  std::vector<Segment> categoricals;
  for (const Segment& segment : data.x.segments()) {
    layout.emplace_back(segment.columns, segment.indicators);
    if (segment.indicators) categoricals.push_back(segment);
  }
  if (seen_ > 0 && (layout != layout_ || data.y.columns() != targets_))
    refuse("the blocks of a sample must have the same columns");
  const Rows numbers = data.x.without_indicators().beside(data.y);
  layout_ = std::move(layout);
  targets_ = data.y.columns();
  numbers_ = numbers.columns() - targets_;
  categoricals_ = length(categoricals);
  const Rows* const frequency = data.scaled
                                    ? data.scaled->frequency ? &*data.scaled->frequency : nullptr
                                : data.weight ? &*data.weight
                                              : nullptr;
  has_frequencies_ = frequency != nullptr;
  has_scales_ = data.scaled.has_value();

  const Vector frequencies = frequency ? data.frequencies() : Vector();
  std::uint64_t number = std::uint64_t(seen_);
  seen_ += frequency ? (frequencies.array() > 0).count() : data.rows();
  const std::uint64_t largest_key =
      is_whole() ? UINT64_MAX : UINT64_MAX / std::uint64_t(seen_) * std::uint64_t(most_);
  if (!is_whole()) thin_out(largest_key);
  Indices chosen;
  for (Index i = 0, n = data.rows(); i < n; ++i) {
    if (frequency && !(frequencies[i] > 0)) continue;
    const std::uint64_t key = number++ * kGolden;
    if (key > largest_key) continue;
    keys_.push_back(key);
    chosen.push_back(i);
  }
  const Index count = length(chosen), before = length(keys_) - count;
  make_room(before, length(keys_));
  parallel_for(ceil_divide(count, kRowsInTask), 200.0 * double(count * width()), [&](Index task) {
    constexpr Index kRowsAhead = 8;
    for (Index k = task * kRowsInTask; k < std::min(count, (task + 1) * kRowsInTask); ++k) {
      const Index i = chosen[k];
      if (k + kRowsAhead < count) {
        prefetch(numbers.upcoming(chosen[k + kRowsAhead], 1));
        prefetch(data.y.upcoming(chosen[k + kRowsAhead], 1));
      }
      double* const row = values_.data() + (before + k) * width();
      numbers.copy(i, 1, row, width());
      row[width() - 2] = frequency ? frequencies[i] : 1;
      row[width() - 1] = 1;
      if (data.scaled) data.scaled->scale.copy(i, 1, row + width() - 1, 1);
      for (Index c = 0; c < categoricals_; ++c)
        codes_[size_t((before + k) * categoricals_ + c)] = std::int32_t(categoricals[c].code(i));
    }
  });
}

void Sample::make_room(Index held, Index rows) {
  codes_.resize(size_t(rows * categoricals_));
  if (rows * width() <= values_.size()) return;
  const Index room = std::max(rows, std::min(2 * held, most_ + most_ / 64));
  require_memory(double(room), double(width()), 1);
  values_.conservativeResize(room * width());
}

void Sample::thin_out(std::uint64_t largest_key) {
  Index kept = 0;
  for (Index i = 0; i < length(keys_); ++i) {
    if (keys_[i] > largest_key) continue;
    if (kept < i) {
      keys_[kept] = keys_[i];
      std::copy_n(values_.data() + i * width(), width(), values_.data() + kept * width());
      std::copy_n(codes_.data() + i * categoricals_, categoricals_,
                  codes_.data() + kept * categoricals_);
    }
    ++kept;
  }
  keys_.resize(size_t(kept));
}

Data Sample::data() const {
  const Index n = length(keys_);
  if (n == 0) refuse("there is nothing to fit: no rows, or sample_weight is zero for all");
  Index next_number = 0, next_code = 0;
  const auto numbers = [&](Index columns) {
    const double* const first = values_.data() + std::exchange(next_number, next_number + columns);
    return Segment{reinterpret_cast<const char*>(first), Dtype::f64, 8 * width(), 8, columns};
  };
  const auto rows = [&](const char* name, Index columns) {
    Rows made(name, n);
    made.append(numbers(columns));
    return made;
  };
  Rows x("X", n);
  for (const auto& [columns, is_levels] : layout_) {
    x.append(is_levels ? Segment{reinterpret_cast<const char*>(codes_.data() + next_code++),
                                 Dtype::i32, 4 * categoricals_, 4, columns, true}
                       : numbers(columns));
  }
  Data kept{x, rows("y", targets_), std::nullopt};
  const Rows frequencies = rows("sample_weight", 1);
  if (has_frequencies_) kept.weight = frequencies;
  return has_scales_ ? with_scales(kept, rows("noise_scale", 1)) : kept;
}

Vector weighted_quantiles(const Vector& values, const Vector& weights, const Vector& shares) {
  constexpr double kJustShort =
      1 - 1e-12;  // so that a rank that is whole does not hang on rounding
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
