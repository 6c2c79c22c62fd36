// A copy of about `most` rows, spread evenly over any number of them, or of all if they are fewer.
//
// Of N rows with weight, row i is kept if the fraction of i φ is below most / N, where φ is the
// golden ratio. That follows no period in the rows, and does not depend on how they come in blocks.
#pragma once

#include <cstdint>

#include "core/data/rows.hpp"

namespace bayeslin {

class Sample {
 public:
  explicit Sample(Index most) : most_(most) {}

  // Every block must have the columns of the first. The values are not checked.
  void add(const Data& data);

  bool is_whole() const { return seen_ <= most_; }
  Data data() const;  // it lasts until the next call of add

 private:
  Index width() const { return numbers_ + targets_ + 2; }
  void make_room(Index held, Index rows);
  void thin_out(std::uint64_t largest_key);

  Index most_, seen_ = 0, numbers_ = 0, targets_ = 0, categoricals_ = 0;
  bool has_frequencies_ = false, has_scales_ = false;
  std::vector<std::pair<Index, bool>> layout_;  // each segment's columns, and if they are levels
  std::vector<std::uint64_t> keys_;
  Vector values_;  // a row has its numbers, its targets, its frequency and its scale
  std::vector<std::int32_t> codes_;
};

// Of each share, the least value that has that much of the weight at or below it.
Vector weighted_quantiles(const Vector& values, const Vector& weights, const Vector& shares);

}  // namespace bayeslin
