#include "core/data/sample.hpp"

#include <algorithm>
#include <utility>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/scales.hpp"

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

Sample::Sample(const Data& data, Index first_row, Index most)
    : most_(most), targets_(data.y.columns()), has_scales_(data.scaled.has_value()) {
  constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;  // 2⁶⁴ / φ
  constexpr Index kRowsInTask = 256, kRowsAhead = 8;
  std::vector<Segment> levels;
  for (const Segment& segment : data.x.segments()) {
    layout_.push_back(segment.indicators ? -1 - segment.columns : segment.columns);
    if (segment.indicators) levels.push_back(segment);
  }
  has_frequencies_ = data.scaled ? data.scaled->frequency.has_value() : data.weight.has_value();
  const Vector frequencies = has_frequencies_ ? data.frequencies() : Vector();
  seen_ = has_frequencies_ ? (frequencies.array() > 0).count() : data.rows();
  Indices chosen;
  std::vector<double> fractions;
  const double largest = share();
  std::uint64_t number = std::uint64_t(first_row);
  for (Index i = 0; i < data.rows(); ++i) {
    if (has_frequencies_ && !(frequencies[i] > 0)) continue;
    const double fraction = double(std::int64_t(number++ * kGolden >> 11)) * 0x1p-53;
    if (fraction >= largest) continue;
    fractions.push_back(fraction);
    chosen.push_back(i);
  }

  const Rows numbers = data.x.without_indicators().beside(data.y);
  const Index count = length(chosen), width = numbers.columns() + 2;
  require_memory(double(count), double(width), 2);
  fractions_ = Numbers(fractions.data(), count);
  values_.resize(width, count);
  codes_.resize(size_t(count * length(levels)));
  parallel_for(ceil_divide(count, kRowsInTask), 200.0 * double(count * width), [&](Index task) {
    for (Index k = task * kRowsInTask; k < std::min(count, (task + 1) * kRowsInTask); ++k) {
      const Index i = chosen[k];
      if (k + kRowsAhead < count) {
        prefetch(numbers.upcoming(chosen[k + kRowsAhead], 1));
        prefetch(data.y.upcoming(chosen[k + kRowsAhead], 1));
      }
      double* const row = &values_(0, k);
      numbers.copy(i, 1, row, width);
      row[width - 2] = has_frequencies_ ? frequencies[i] : 1;
      row[width - 1] = 1;
      if (data.scaled) data.scaled->scale.copy(i, 1, row + width - 1, 1);
      for (Index c = 0; c < length(levels); ++c)
        codes_[size_t(k * length(levels) + c)] = Code(levels[c].code(i));
    }
  });
}

Index Sample::categoricals() const {
  return std::count_if(layout_.begin(), layout_.end(), [](Index size) { return size < 0; });
}

Sample Sample::merged(const Sample& other) const {
  if (other.layout_ != layout_ || other.targets_ != targets_)
    refuse("the blocks of a sample must have the same columns");
  Sample both;
  both.most_ = most_;
  both.seen_ = seen_ + other.seen_;
  both.targets_ = targets_;
  both.has_frequencies_ = has_frequencies_;
  both.has_scales_ = has_scales_;
  both.layout_ = layout_;
  const double largest = both.share();
  const Index levels = categoricals();
  const Index count =
      (fractions_.array() < largest).count() + (other.fractions_.array() < largest).count();
  both.fractions_.resize(count);
  both.values_.resize(values_.rows(), count);
  Index kept = 0;
  for (const Sample* part : {this, &other}) {
    for (Index i = 0; i < part->fractions_.size(); ++i) {
      if (part->fractions_[i] >= largest) continue;
      both.fractions_[kept] = part->fractions_[i];
      both.values_.col(kept++) = part->values_.col(i);
      const auto codes = part->codes_.begin() + i * levels;
      both.codes_.insert(both.codes_.end(), codes, codes + levels);
    }
  }
  return both;
}

Data Sample::data() const {
  const Index n = fractions_.size(), stride = 8 * values_.rows();
  if (n == 0) refuse("there is nothing to fit: no rows, or sample_weight is zero for all");
  Index next_number = 0, next_code = 0;
  const auto numbers = [&](Index columns) {
    const double* const first = values_.data() + std::exchange(next_number, next_number + columns);
    return Segment{reinterpret_cast<const char*>(first), Dtype::f64, stride, 8, columns};
  };
  const auto rows = [&](const char* name, Index columns) {
    Rows made(name, n);
    made.append(numbers(columns));
    return made;
  };
  Rows x("X", n);
  for (const Index size : layout_) {
    x.append(size < 0 ? Segment{reinterpret_cast<const char*>(codes_.data() + next_code++),
                                Dtype::i32, 4 * categoricals(), 4, -1 - size, true}
                      : numbers(size));
  }
  Data kept{x, rows("y", targets_), std::nullopt};
  const Rows frequencies = rows("sample_weight", 1);
  if (has_frequencies_) kept.weight = frequencies;
  return has_scales_ ? with_scales(kept, rows("noise_scale", 1)) : kept;
}

void Sample::validate() const {
  Index numbers = targets_ + 2;
  for (const Index size : layout_) numbers += std::max<Index>(size, 0);
  require_intact(values_.rows() == numbers && values_.cols() == fractions_.size() &&
                     length(codes_) == categoricals() * fractions_.size(),
                 "the shape of the sample");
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
