#include "core/data/by_group.hpp"

#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/short_runs.hpp"

namespace bayeslin {
namespace {

// A buffer of rows. It is filled in slabs, and each slab is sorted by range of group codes.
class HeldRows {
 public:
  HeldRows(const Rows& rows, const Code* codes, Index groups)
      : rows_(rows), codes_(codes), groups_(groups), width_(rows.columns()) {
    constexpr Index kMostRanges = 128, kRangeValues = 1 << 16;
    constexpr Index kSlabValues = 1 << 15, kLongestSlab = 1 << 12;
    // Loading a group's state is costly, so the buffer holds a few rows for each group, unless that
    // takes too much memory.
    constexpr Index kRowsPerGroup = 4, kLeastValues = 1 << 20, kMostValues = 1 << 23;
    slab_ = std::clamp<Index>(kSlabValues / (width_ + 1), 64, kLongestSlab);
    const Index values =
        std::clamp(kRowsPerGroup * groups * (width_ + 1), kLeastValues, kMostValues);
    capacity = std::min(rows.rows(), round_up(values / (width_ + 1) + 1, slab_));
    // Use as few ranges as fit in cache and keep the threads busy. The results do not depend on
    // their number.
    const Index wanted = std::max<Index>(capacity * width_ / kRangeValues, 4 * thread_count());
    while ((groups - 1) >> shift_ >= std::min(wanted, kMostRanges)) ++shift_;
    ranges = ((groups - 1) >> shift_) + 1;
    values_.resize(capacity * width_);
    prefer_huge_pages(values_);
    held_codes_.reset(new Code[capacity]);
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
    for_entries(range, false, [&](Code code, Index) { ++next[code - lowest + 1]; });
    std::partial_sum(next.begin(), next.end(), next.begin());
    if (next.back() == 0) return;
    std::vector<const double*> rows(next.back());
    for_entries(range, true, [&](Code code, Index place) {
      rows[next[code - lowest]++] = values_.data() + place * width_;
    });
    const RunVisit visit = make_visit();
    for (Index g = 0, start = 0; g < size; start = next[g++]) {
      if (next[g] > start) visit({lowest + g, next[g] - start, &rows[start]});
    }
  }

  Index ranges, capacity;

 private:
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
    constexpr Index kSparse = 8;  // a row on its own costs as much as this many in a run
    const bool takes_few = kSparse * (next.back() - start) < count;
    const Index step = std::min(count, 1 + kFirstLevelBytes / 2 / (8 * width_ + 16));
    Vector piece(step * width_);
    Indices places(step);
    for (Index done = 0; done < count; done += step) {
      const Index size = std::min(step, count - done), row = start + done;
      if (!takes_few) rows_.copy(first_ + row, size, piece.data(), width_);
      if (!takes_few) prefetch(rows_.upcoming(first_ + row + size, step));
      for (Index i = 0; i < size; ++i) {
        const Code code = codes[done + i];
        places[i] = code < 0 ? -1 : next[code >> shift]++;
        if (code < 0) continue;
        held_codes_[places[i]] = code;
        if (takes_few) rows_.copy(first_ + row + i, 1, piece.data() + i * width_, width_);
      }
      scatter_rows(piece.data(), size, width_, places.data(), values_.data());
    }
  }

  // Calls visit(code, its position in the buffer). It can also prefetch the rows' values.
  template <class Visit>
  void for_entries(Index range, bool wants_values, Visit visit) const {
    for (Index slab = 0; slab * slab_ < count_; ++slab) {
      const Index* const bounds = &starts_[slab * (ranges + 1) + range];
      const Index count = bounds[1] - bounds[0];
      if (wants_values) prefetch({values_.data() + bounds[0] * width_, 8 * count * width_});
      for (Index at = bounds[0]; at < bounds[1]; ++at) visit(held_codes_[at], at);
    }
  }

  const Rows& rows_;
  const Code* codes_;
  Index groups_, width_, slab_, first_ = 0, count_ = 0;
  int shift_ = 0;  // a code's range is code >> shift
  Vector values_;
  std::unique_ptr<Code[]> held_codes_;
  Indices starts_;  // for each slab, where each range's entries start
};

// Returns whether each group's rows come one after another, as in a table that is sorted by group.
bool are_together(const Code* codes, Index count, Index groups) {
  std::vector<bool> is_met(groups);
  for (Index i = 0; i < count; ++i) {
    if (codes[i] < 0 || (i > 0 && codes[i] == codes[i - 1])) continue;
    if (codes[i] >= groups || is_met[codes[i]]) return false;
    is_met[codes[i]] = true;
  }
  return true;
}

// Visits the whole groups from row `first` to `end`, a cacheful of rows at a time. A group is cut
// only if it is longer than that, and then at places that depend on its own start alone.
void visit_in_place(const Rows& rows, const Code* codes, Index first, Index end,
                    const RunVisit& visit) {
  const Index width = rows.columns(), most = std::max<Index>(kSecondLevelBytes / (32 * width), 256);
  Vector values(std::min(most, end - first) * width);
  std::vector<const double*> pointers(values.size() / width);
  for (Index i = 0; i < length(pointers); ++i) pointers[i] = values.data() + i * width;
  for (Index start = first, stop = first; start < end; start = stop) {
    poll_interrupt();
    stop = std::min(start + most, end);
    while (stop < end && codes[start] != codes[stop] && codes[stop - 1] == codes[stop]) --stop;
    rows.copy(start, stop - start, values.data(), width);
    for (Index run = start, next = start; run < stop; run = next) {
      while (next < stop && codes[next] == codes[run]) ++next;
      prefetch(rows.upcoming(stop + run - start, next - run));
      if (codes[run] >= 0) visit({codes[run], next - run, &pointers[run - start]});
    }
  }
}

void for_each_run_in_place(const Rows& rows, const Code* codes, double flops_per_row,
                           const std::function<RunVisit()>& make_visit) {
  const Index count = rows.rows(), parts = std::min<Index>(8 * thread_count(), 1 + count / 4096);
  Indices starts(parts + 1);
  for (Index part = 1; part <= parts; ++part) {
    Index& start = starts[part] = std::max(count * part / parts, starts[part - 1]);
    while (start < count && codes[start] == codes[start - 1]) ++start;
  }
  parallel_for(parts, (flops_per_row + 16) * double(count), [&](Index part) {
    visit_in_place(rows, codes, starts[part], starts[part + 1], make_visit());
  });
}

}  // namespace

void for_each_run(const Rows& rows, const Code* codes, Index groups, double flops_per_row,
                  const std::function<RunVisit()>& make_visit) {
  if (groups == 0 || rows.rows() == 0) return;
  if (are_together(codes, rows.rows(), groups))
    return for_each_run_in_place(rows, codes, flops_per_row, make_visit);
  HeldRows held(rows, codes, groups);
  for (Index first = 0; first < rows.rows(); first += held.capacity) {
    held.hold(first);
    const double count = double(std::min(held.capacity, rows.rows() - first));
    parallel_for(held.ranges, (flops_per_row + 64) * count,
                 [&](Index range) { held.visit_range(range, make_visit); });
  }
}

}  // namespace bayeslin
