#include "core/data/by_group.hpp"

#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"

namespace bayeslin {
namespace {

// Rows that are held at once, in slabs that are each sorted by range.
class HeldRows {
 public:
  HeldRows(const Rows& rows, const Code* codes, Index groups)
      : rows_(rows), codes_(codes), groups_(groups), width_(rows.columns()) {
    constexpr Index kMostRanges = 128, kSlabValues = 1 << 15, kLongestSlab = 1 << 12;
    // A group's state is worth fetching for a few rows, unless that takes too much memory.
    constexpr Index kRowsPerGroup = 4, kLeastValues = 1 << 20, kMostValues = 1 << 23;
    while ((groups - 1) >> shift_ >= kMostRanges) ++shift_;
    ranges = ((groups - 1) >> shift_) + 1;
    slab_ = std::clamp<Index>(kSlabValues / (width_ + 1), 64, kLongestSlab);
    const Index values =
        std::clamp(kRowsPerGroup * groups * (width_ + 1), kLeastValues, kMostValues);
    capacity = std::min(rows.rows(), round_up(values / (width_ + 1) + 1, slab_));
    values_.resize(capacity * width_);
    entries_.reset(new Entry[capacity]);
    starts_.resize(ceil_divide(capacity, slab_) * (ranges + 1));
  }

  void hold(Index first) {
    first_ = first;
    count_ = std::min(capacity, rows_.rows() - first);
    parallel_for(ceil_divide(count_, slab_), 8.0 * double(count_ * (width_ + 4)),
                 [this](Index slab) { fill(slab); });
  }

  void visit_range(Index range, const std::function<RunVisit()>& make_visit) const {
    const Index lowest = range << shift_, size = std::min(Index(1) << shift_, groups_ - lowest);
    Indices next(size + 1);
    for_entries(range, [&](Entry entry) { ++next[entry.code - lowest + 1]; });
    std::partial_sum(next.begin(), next.end(), next.begin());
    if (next.back() == 0) return;
    Indices places(next.back());
    std::vector<const double*> rows(next.back());
    for_entries(range, [&](Entry entry) {
      const Index at = next[entry.code - lowest]++;
      places[at] = first_ + entry.row;
      rows[at] = values_.data() + entry.row * width_;
    });
    const RunVisit visit = make_visit();
    constexpr Index kRowsAhead = 24;
    for (Index g = 0, start = 0, fetched = 0; g < size; start = next[g++]) {
      if (next[g] == start) continue;
      // A long run overlaps its own loads. Short ones need those of the runs after them.
      fetched = std::max(fetched, next[g]);
      for (; fetched < std::min(next[g] + kRowsAhead, length(rows)); ++fetched) {
        Prefetcher(rows[fetched], 0, 0).advance();
        Prefetcher(rows[fetched] + std::max<Index>(width_ - 1, 0), 0, 0).advance();
      }
      visit({lowest + g, next[g] - start, &rows[start], &places[start]});
    }
  }

  Index ranges, capacity;

 private:
  struct Entry {
    Code code;
    std::int32_t row;  // among those held
  };

  void fill(Index slab) {
    const Index start = slab * slab_, count = std::min(slab_, count_ - start);
    const Code* const codes = codes_ + first_ + start;
    const int shift = shift_;
    Indices next(ranges + 1);
    next[0] = start;
    for (Index i = 0; i < count; ++i) {
      if (codes[i] >= groups_) refuse("there is no group ", codes[i]);
      if (codes[i] >= 0) ++next[(codes[i] >> shift) + 1];
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::copy(next.begin(), next.end(), &starts_[slab * (ranges + 1)]);
    const auto copy = [&](Index i, Index rows) {
      rows_.copy(first_ + start + i, rows, values_.data() + (start + i) * width_, width_);
    };
    constexpr Index kSparse = 8;  // a row on its own costs as much as this many in a run
    const bool takes_few = kSparse * (next.back() - start) < count;
    if (!takes_few) copy(0, count);
    for (Index i = 0; i < count; ++i) {
      const Code code = codes[i];
      if (code < 0) continue;
      entries_[next[code >> shift]++] = {code, std::int32_t(start + i)};
      if (takes_few) copy(i, 1);
    }
  }

  template <class Visit>
  void for_entries(Index range, Visit visit) const {
    for (Index slab = 0; slab * slab_ < count_; ++slab) {
      const Index* const bounds = &starts_[slab * (ranges + 1) + range];
      std::for_each(&entries_[0] + bounds[0], &entries_[0] + bounds[1], visit);
    }
  }

  const Rows& rows_;
  const Code* codes_;
  Index groups_, width_, slab_, first_ = 0, count_ = 0;
  int shift_ = 0;  // a code's range is code >> shift
  Vector values_;
  std::unique_ptr<Entry[]> entries_;
  Indices starts_;  // for each slab, where each range's entries start
};

}  // namespace

void for_each_run(const Rows& rows, const Code* codes, Index groups, double flops_per_row,
                  const std::function<RunVisit()>& make_visit) {
  if (groups == 0 || rows.rows() == 0) return;
  HeldRows held(rows, codes, groups);
  for (Index first = 0; first < rows.rows(); first += held.capacity) {
    held.hold(first);
    const double count = double(std::min(held.capacity, rows.rows() - first));
    parallel_for(held.ranges, (flops_per_row + 64) * count,
                 [&](Index range) { held.visit_range(range, make_visit); });
  }
}

}  // namespace bayeslin
