// A cache-sized piece of the data, column by column: the form that the kernels work on.
#pragma once

#include "core/kernels/prefetch.hpp"

namespace bayeslin {

// A block may use this many bytes. They leave room for other data in the smallest caches in common
// use.
inline constexpr Index kFirstLevelBytes = 24'000, kSecondLevelBytes = 200'000;

// Zeroed doubles that start on a cache line, and are padded with zeros to the end of one.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size)
      : lines_(static_cast<size_t>(ceil_divide(size, kPerCacheLine))), size_(size) {}
  explicit Buffer(const Vector& values) : Buffer(values.size()) { head(size_) = values; }

  double* data() { return reinterpret_cast<double*>(lines_.data()); }
  const double* data() const { return reinterpret_cast<const double*>(lines_.data()); }
  double& operator[](Index i) { return data()[i]; }
  double operator[](Index i) const { return data()[i]; }
  Index size() const { return size_; }
  Eigen::Map<Vector> head(Index count) { return {data(), count}; }
  Numbers head(Index count) const { return {data(), count}; }
  bool holds(Index count) const { return size_ == count && head(count).allFinite(); }
  void clear() { head(size_).setZero(); }

 private:
  struct alignas(kCacheLine) CacheLine {
    double values[kPerCacheLine];
  };
  std::vector<CacheLine> lines_;
  Index size_ = 0;
};

// Rows are padded to kRowPadding and columns to four. Padding columns stay zero.
class Block {
 public:
  static constexpr Index kRowPadding = 24;  // three of the widest vectors
  using View = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

  Block(Index capacity, Index columns)
      : columns_(columns),
        stride_(odd_lines(round_up(capacity, kRowPadding))),
        values_(stride_ * round_up(columns, 4)) {}

  // Returns as many rows as keep `columns` columns within `bytes`, but at least two tiles and at
  // most `most`.
  static Index rows_within(Index bytes, Index columns, Index most) {
    const Index rows = bytes / (8 * std::max<Index>(columns, 1)) / kRowPadding * kRowPadding;
    return std::clamp(rows, 2 * kRowPadding, round_up(most, kRowPadding));
  }

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index stride() const { return stride_; }
  double* column(Index j) { return values_.data() + j * stride_; }
  const double* column(Index j) const { return values_.data() + j * stride_; }
  View view() { return {values_.data(), rows_, columns_, Eigen::OuterStride<>(stride_)}; }

  // Sets the number of rows in use, and zeroes the padding below them.
  void resize(Index rows) {
    rows_ = rows;
    const Index end = round_up(rows, kRowPadding);
    for (Index j = 0; j < columns_ && rows < end; ++j) {
      std::fill(column(j) + rows, column(j) + end, 0.0);
    }
  }

 private:
  // A stride of an odd number of cache lines spreads the columns over all cache sets.
  static Index odd_lines(Index rows) { return 8 * (ceil_divide(rows, 8) | 1); }

  Index rows_ = 0;
  Index columns_;
  Index stride_;
  Buffer values_;
};

}  // namespace bayeslin
