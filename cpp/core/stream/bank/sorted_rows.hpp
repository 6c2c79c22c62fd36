// A feed's rows, a long run at a time, checked and sorted by their codes, with room for their
// results.
#pragma once

#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/data/keys.hpp"
#include "core/linalg/products.hpp"
#include "core/stream/reader.hpp"

namespace bayeslin {

// Row i goes to stream slots[codes[i]]. The slots differ. From the bank's size up, they are new
// ones.
struct Routes {
  const Code* codes;
  Indices slots;
};

// The trace starts at the stage's first row.
class SortedRows {
 public:
  SortedRows(const Feed& feed, const Stage& stage, const Routes& routes, const RowRules& rules,
             const Trace& trace)
      : feed_(feed),
        stage_(stage),
        routes_(routes),
        rules_(rules),
        trace_(trace),
        in_place_(long_rows_in_place(feed, stage, rules)) {
    // Enough rows for each stream to repay fetching it, within a bound on the memory.
    constexpr Index kRowsAStream = 64, kFewest = 1 << 15, kMostNumbers = 1 << 24;
    const Index copied = in_place_ ? 1 : rules.stride();
    const Index width = copied + 8 + (trace.estimates ? 2 * rules.features : 0);
    most_ = std::min({stage.count, std::max(kRowsAStream * length(routes.slots), kFewest),
                      kMostNumbers / width + 1});
    if (most_ > 0) most_ = ceil_divide(stage.count, ceil_divide(stage.count, most_));
    x_.resize(in_place_ ? 0 : most_ * rules.stride());
    sources_.resize(size_t(in_place_ ? most_ : 0));
    values_.resize(most_, 6);
    estimates_.resize(trace.estimates ? most_ * (rules.features + 1) : 0, 2);
    times_.resize(size_t(feed.times.ticks ? most_ : 0));
    blanks_.resize(size_t(most_));
    places_.resize(size_t(most_));
  }

  // Calls visit(code, rows, trace, workspace) for runs of each code's rows, in their order, and
  // puts the results in their places. Threads take different codes.
  template <class Workspace, class Visit>
  void for_each(Visit visit) {
    constexpr Index kRowsInATask = 2048;
    for (first_ = stage_.first; first_ < stage_.first + stage_.count; first_ += most_) {
      count_ = std::min(most_, stage_.first + stage_.count - first_);
      sort();
      Indices cuts{0};
      for (Index code = 1; code < length(starts_); ++code) {
        if (starts_[code] - starts_[cuts.back()] >= kRowsInATask || code + 1 == length(starts_))
          cuts.push_back(code);
      }
      const Index size = rules_.features + 16;
      parallel_for(length(cuts) - 1, 8 * volume(count_, size, size), [&](Index task) {
        Workspace workspace;
        Vector gathered;
        for (Index code = cuts[task]; code < cuts[task + 1]; ++code) {
          const Index end = starts_[code + 1], step = in_place_ ? kRowsInATask : count_;
          for (Index start = starts_[code]; start < end; start += step) {
            visit(code, rows_from(start, std::min(step, end - start), gathered),
                  results().from(start, rules_.features), workspace);
          }
        }
      });
      unsort();
    }
  }

  void require_order(const CheckedRows& rows, std::optional<Instant> before) const {
    for (Index i = 0; rows.times && i < rows.count; before = rows.times[i++]) {
      if (!before || rows.times[i].since(*before) >= 0) continue;
      const auto found = std::find(places_.begin(), places_.end(), rows.times + i - times_.data());
      refuse_time_order(first_ + (found - places_.begin()), "its key's row before");
    }
  }

 private:
  // Long rows that need no converting are not sorted, but gathered when their turn comes.
  static const double* long_rows_in_place(const Feed& feed, const Stage& stage,
                                          const RowRules& rules) {
    constexpr Index kLong = 16;
    const Rows& x = feed.data.x;
    const bool suits = stage.columns.empty() && !rules.skips_missing && rules.features >= kLong &&
                       x.columns() == rules.features && x.plain_rows();
    return suits ? x.plain_rows() : nullptr;
  }

  CheckedRows rows_from(Index start, Index count, Vector& gathered) const {
    constexpr Index kRowsAhead = 8;
    CheckedRows rows = all().slice(start, count);
    const Index stride = rules_.stride(), width = rules_.features;
    if (in_place_ && gathered.size() < count * stride) gathered.setZero(2 * count * stride);
    rows.stride = stride;
    rows.x = in_place_ ? gathered.data() : x_.data() + start * stride;
    const auto source = [&](Index i) {
      return in_place_ + (first_ + sources_[size_t(start + i)]) * feed_.data.x.plain_stride();
    };
    for (Index i = 0; in_place_ && i < count; ++i) {
      if (start + i + kRowsAhead < count_) prefetch({source(i + kRowsAhead), 8 * width});
      std::copy_n(source(i), width, gathered.data() + i * stride);
    }
    return rows;
  }

  // Returns the sorted rows, without their features.
  CheckedRows all() const {
    return {count_,
            0,
            nullptr,
            &values_(0, 0),
            &values_(0, 1),
            feed_.scales ? &values_(0, 2) : nullptr,
            feed_.times.ticks ? times_.data() : nullptr,
            rules_.skips_missing ? blanks_.data() : nullptr,
            feed_.indicators.empty() ? nullptr : &feed_.indicators};
  }
  Trace results() {
    Trace sorted{&values_(0, 3), &values_(0, 4), &values_(0, 5)};
    if (trace_.estimates)
      sorted.estimates = &estimates_(0, 0), sorted.deviations = &estimates_(0, 1);
    return sorted;
  }

  // Calls work(first, count) for pieces of the rows, on several threads.
  template <class Work>
  void in_pieces(Work work) const {
    constexpr Index kPiece = 8192;
    parallel_for(ceil_divide(count_, kPiece), 100 * volume(count_, rules_.stride(), 1),
                 [&](Index t) { work(t * kPiece, std::min(kPiece, count_ - t * kPiece)); });
  }

  void sort() {
    const Code* const codes = routes_.codes + first_;
    const Index keys = length(routes_.slots), stride = rules_.stride();
    starts_.assign(size_t(keys + 2), 0);
    for (Index i = 0; i < count_; ++i) {
      require_intact(codes[i] >= 0 && codes[i] < keys, "a row's key");
      ++starts_[codes[i] + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Index i = 0; i < count_; ++i) places_[size_t(i)] = std::int32_t(starts_[codes[i] + 1]++);
    starts_.pop_back();
    in_pieces([&](Index begin, Index count) {
      const Index step = std::min(count, 1024 / stride + 4);
      RowReader reader(feed_, rules_, step, stage_.columns);
      for (Index at = begin; at < begin + count; at += step) {
        const CheckedRows rows = reader.read(first_ + at, std::min(step, begin + count - at));
        for (Index i = 0; i < rows.count; ++i) {
          const Index to = places_[size_t(at + i)];
          if (in_place_) {
            sources_[size_t(to)] = std::int32_t(at + i);
          } else {
            std::copy_n(rows.x + i * stride, stride, x_.data() + to * stride);
          }
          values_(to, 0) = rows.y[i];
          if (feed_.data.weight || rules_.skips_missing) values_(to, 1) = rows.weights[i];
          if (rows.spreads) values_(to, 2) = rows.spreads[i];
          if (rows.times) times_[size_t(to)] = rows.times[i];
          if (rules_.skips_missing) blanks_[size_t(to)] = rows.blanks && rows.blanks[i];
        }
      }
    });
    if (!feed_.data.weight && !rules_.skips_missing) values_.col(1).setOnes();
  }

  void unsort() {
    const Trace sorted = results();
    const Index width = rules_.features + 1;
    in_pieces([&](Index begin, Index count) {
      for (Index i = begin; i < begin + count; ++i) {
        const Index from = places_[size_t(i)], to = first_ - stage_.first + i;
        trace_.mean[to] = sorted.mean[from];
        trace_.std[to] = sorted.std[from];
        trace_.dof[to] = sorted.dof[from];
        if (!trace_.estimates) continue;
        std::copy_n(sorted.estimates + from * width, width, trace_.estimates + to * width);
        std::copy_n(sorted.deviations + from * width, width, trace_.deviations + to * width);
      }
    });
  }

  const Feed& feed_;
  Stage stage_;
  const Routes& routes_;
  RowRules rules_;
  const Trace& trace_;
  const double* in_place_;
  Index most_, first_ = 0, count_ = 0;
  Vector x_;
  Matrix values_, estimates_;  // y, weights, spreads, and the three parts of the forecasts
  std::vector<Instant> times_;
  std::vector<char> blanks_;
  std::vector<std::int32_t> places_, sources_;  // of each row once sorted, and the inverse
  Indices starts_;                              // of each code's rows
};

}  // namespace bayeslin
