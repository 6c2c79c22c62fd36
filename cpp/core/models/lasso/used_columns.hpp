// A sparse matrix without its empty columns. Hashed features leave most of a million columns empty,
// and a solver that looked at each of them for each penalty would do little else.
#pragma once

#include "core/data/sparse.hpp"

namespace bayeslin {

class UsedColumns {
 public:
  // `x` is stored by columns, and is borrowed. Its first column is always kept.
  explicit UsedColumns(const Sparse& x) : x_(x) {
    for (Index j = 0; j < x.columns; ++j) {
      if (j > 0 && x.starts[j] == x.starts[j + 1]) continue;
      columns_.push_back(j);
      starts_.push_back(x.starts[j]);
    }
    starts_.push_back(x.non_zeros());
  }

  Sparse matrix() const {
    return {x_.rows, length(columns_), false, starts_.data(), x_.places, x_.values};
  }
  Index all_columns() const { return x_.columns; }
  Index original(Index j) const { return columns_[j]; }

  // Returns the entries of the used columns. An empty vector stays empty.
  Vector pick(const Vector& all) const { return all.size() == 0 ? all : Vector(all(columns_)); }

 private:
  Sparse x_;
  Indices columns_;
  std::vector<std::int64_t> starts_;
};

}  // namespace bayeslin
