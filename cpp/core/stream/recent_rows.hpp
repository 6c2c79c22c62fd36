// The last rows of a stream: its window, or the first few rows while it finds the features' scales.
#pragma once

#include "core/base/errors.hpp"
#include "core/base/types.hpp"

namespace bayeslin {

// A ring, whose memory grows as it fills. Each row is its features, then y, then its weight.
class RecentRows {
 public:
  RecentRows() = default;
  RecentRows(Index capacity, Index features) : values_(features + 2, 0), capacity_(capacity) {}

  Index capacity() const { return capacity_; }
  Index count() const { return count_; }
  bool is_full() const { return count_ == capacity_; }
  Index features() const { return values_.rows() - 2; }

  // Row 0 is the oldest.
  const double* x(Index i) const { return values_.data() + wrap(oldest_ + i) * values_.rows(); }
  double y(Index i) const { return x(i)[features()]; }
  double weight(Index i) const { return x(i)[features() + 1]; }

  // When full, this replaces the oldest row.
  void push(const double* row, double target, double row_weight) {
    if (!is_full() && count_ == values_.cols()) grow();
    double* to = values_.data() + wrap(oldest_ + count_) * values_.rows();
    std::copy_n(row, features(), to);
    to[features()] = target;
    to[features() + 1] = row_weight;
    if (is_full()) {
      oldest_ = wrap(oldest_ + 1);
    } else {
      ++count_;
    }
  }

  // After loading the fields.
  void restore(Index capacity, Index expected_features) {
    capacity_ = capacity;
    require_intact(features() == expected_features && count_ >= 0 && count_ <= values_.cols() &&
                       values_.cols() <= capacity && oldest_ >= 0 &&
                       oldest_ < (is_full() ? std::max<Index>(capacity, 1) : 1) &&
                       values_.allFinite(),
                   "the stream's stored rows");
  }
  Index room() const { return values_.cols(); }
  void reserve_all() { grow_to(capacity_); }
  template <class Archive>
  void fields(Archive& field) {
    field("values", values_);
    field("oldest", oldest_);
    field("count", count_);
  }

 private:
  Index wrap(Index i) const { return i >= capacity_ ? i - capacity_ : i; }
  void grow() { grow_to(std::min(capacity_, 2 * count_ + 64)); }
  EIGEN_DONT_INLINE void grow_to(Index columns) {
    values_.conservativeResize(Eigen::NoChange, columns);
    std::fill(values_.data() + count_ * values_.rows(), values_.data() + values_.size(), 0.0);
  }

  Matrix values_;
  Index capacity_ = 0, oldest_ = 0, count_ = 0;
};

}  // namespace bayeslin
