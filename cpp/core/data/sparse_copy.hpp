// Rows whose columns are mostly by level, as a sparse matrix with one length for every row.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

// Whether work on a row's non-zeros is far less than work on all of its columns.
bool is_mostly_by_level(const Rows& rows);

// A row that has no level keeps a zero in the place of the first.
class SparseCopy {
 public:
  // The columns that are not by level have their entries of `origin` taken off, if that is given.
  explicit SparseCopy(const Rows& rows, const Vector& origin = {});

  static Index entries_in_row(const Rows& rows);

  Sparse matrix() const {
    return {length(starts_) - 1, shift_.size(),  true,
            starts_.data(),      places_.data(), values_.data()};
  }
  const Vector& shift() const { return shift_; }  // what was taken off each column

 private:
  Vector shift_, values_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> places_;
};

}  // namespace bayeslin
