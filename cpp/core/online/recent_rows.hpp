// The last rows of a stream: its window, or the first few rows while it finds the features' scales.
#pragma once

#include "../errors.hpp"
#include "../kernels/block.hpp"

namespace bayeslin {

// Each row is its features, then y, then its weight.
class RecentRows {
 public:
  RecentRows() = default;
  RecentRows(Index capacity, Index features) {
    require_memory(double(capacity), double(features + 2), 2);
    values_ = Matrix::Zero(features + 2, capacity);
  }

  Index capacity() const { return values_.cols(); }
  Index count() const { return count_; }
  Index features() const { return values_.rows() - 2; }

  // Row 0 is the oldest.
  const double* row(Index i) const { return values_.col(wrap(oldest_ + i)).data(); }

  // When full, this replaces the oldest row.
  void push(const double* x, double y, double weight) {
    double* to = values_.col(wrap(oldest_ + count_)).data();
    std::copy_n(x, features(), to);
    to[features()] = y;
    to[features() + 1] = weight;
    if (count_ < capacity()) {
      ++count_;
    } else {
      oldest_ = wrap(oldest_ + 1);
    }
  }

  void validate(Index expected) const {
    require_intact(features() == expected && count_ >= 0 && count_ <= capacity() && oldest_ >= 0 &&
                       oldest_ < std::max<Index>(capacity(), 1) && values_.allFinite(),
                   "the stream's stored rows");
  }
  template <class Archive>
  void fields(Archive& field) {
    field("values", values_);
    field("oldest", oldest_);
    field("count", count_);
  }

 private:
  Index wrap(Index i) const { return i >= capacity() ? i - capacity() : i; }

  Matrix values_;
  Index oldest_ = 0, count_ = 0;
};

}  // namespace bayeslin
