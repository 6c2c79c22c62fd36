// Rows that a stream keeps: its window, the first few while it finds the features' scales, or those
// whose labels are not yet known.
#pragma once

#include "core/base/errors.hpp"
#include "core/stream/options.hpp"
#include "core/stream/rows.hpp"
#include "core/stream/shared_columns.hpp"

namespace bayeslin {

// A ring, whose memory grows as it fills. Each row is its features, then y, then its weight.
// Spreads and times take no room until a row has one.
class RecentRows {
 public:
  static constexpr Index kUnlimited = Index{1} << 62;

  RecentRows() = default;
  RecentRows(Index capacity, Index features) : values_(features + 2, 0), capacity_(capacity) {}

  Index capacity() const { return capacity_; }
  Index count() const { return count_; }
  Index room() const { return values_.cols(); }
  bool is_full() const { return count_ == capacity_; }
  Index features() const { return values_.rows() - 2; }

  // Row 0 is the oldest. Its x is not padded.
  BAYESLIN_INLINE Row operator[](Index i) const {
    const Index at = wrap(oldest_ + i);
    const double* const x = values_.column(at);
    if (!has_extras()) return {x, x[features()], x[features() + 1]};
    const double* const extras = extras_.column(at);
    return {x, x[features()], x[features() + 1], extras[0], {extras[1], extras[2]}};
  }

  // When full, this replaces the oldest row.
  BAYESLIN_INLINE void push(const Row& row) {
    if (is_full()) drop_oldest();
    if (count_ == room()) grow();
    const Index at = wrap(oldest_ + count_++);
    double* const to = values_.column_to_write(at);
    std::copy_n(row.x, features(), to);
    to[features()] = row.y;
    to[features() + 1] = row.weight;
    if (has_extras() || row.spread != 1 || row.time.seconds != 0 || row.time.nanoseconds != 0)
      set_extras(at, row.spread, row.time);
  }
  void drop_oldest() {
    oldest_ = wrap(oldest_ + 1);
    --count_;
  }

  // Zeroes what is left in the ring of the rows that have been dropped.
  void erase_dropped();

  // Adds features that are zero in every row.
  void widen(const Sources& sources);

  // Checks the fields, once they have been loaded.
  void restore(Index capacity, Index expected_features);
  template <class Archive>
  void fields(Archive& field) {
    values_.as_field(field, "values");
    field("oldest", oldest_);
    field("count", count_);
    extras_.as_field(field, "asides", Matrix());
  }

 private:
  Index wrap(Index i) const { return i >= room() ? i - room() : i; }
  bool has_extras() const { return extras_.cols() > 0; }
  void grow();
  void set_extras(Index at, double spread, Instant time);

  SharedColumns values_{2, 0};
  SharedColumns extras_;  // each row's spread, seconds and nanoseconds
  Index capacity_ = 0, oldest_ = 0, count_ = 0;
};

}  // namespace bayeslin
