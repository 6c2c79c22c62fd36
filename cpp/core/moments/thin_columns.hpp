// Moments of sparse rows, at the square of a row's non-zeros, however many columns there are.
//
// Centring would fill in the zeros, so it is done afterwards: S = Σ ω x xᵀ - W mean meanᵀ. If a
// column's non-zeros hold a share p of the weight, Cauchy's inequality gives W mean² ≤ p Σ ω x², so
// that cancels nothing while p is small. Such a column is thin. The others, such as a timestamp,
// are full: they take the usual pass, and are centred before they meet a thin column.
#pragma once

#include "core/data/rows.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

class ThinColumns {
 public:
  // `data` is borrowed, and its X must be the whole of a matrix that is sparse by rows.
  explicit ThinColumns(const Data& data);

  // Returns the same rows with only their full columns. The result borrows from this object.
  Data others() const;

  // Returns the plain moments of all the columns, given those of others().
  Moments joined_to(const Moments& of_others) const;

 private:
  void add_pairs(Index begin, Index end, Matrix& scatter) const;
  Matrix sums_with_others(Index begin, Index end, const Vector& origin) const;

  const Data& data_;
  Sparse x_;
  Indices sources_;  // each column's place among the full ones, or -1
  Vector reach_;     // the sum of products of columns i and j is flushed at reach[i] reach[j]
  Vector work_;      // of the columns up to each
  Index full_ = 0;
  std::vector<std::int64_t> starts_;  // the full columns, as a sparse matrix
  std::vector<std::int32_t> places_;
  std::vector<double> values_;
};

}  // namespace bayeslin
