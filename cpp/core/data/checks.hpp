// Error messages for bad values. Fast loops only notice that something is wrong, and call these to
// say what.
#pragma once

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

inline bool is_usable(double value) { return std::abs(value) <= kLargestValue; }
inline bool is_usable_weight(double value) { return value >= 0 && value <= kLargestValue; }

// Throws an error that says why the value is bad: it is NaN, infinite or too large, or else it must
// be negative.
[[noreturn]] void refuse_value(const std::string& name, const std::string& place, double value);

// Refuses the first bad value among `count` rows from `first`, if there is one.
void check_rows(const Rows& rows, Index first, Index count);
void check_rows(const Data& data, Index first, Index count);

// Throws if the sparse structure is invalid, or else for the first bad value. `stored` is the
// length of the arrays.
void check_sparse(const Sparse& x, Index stored);

inline void check_rows(const Rows& rows) { check_rows(rows, 0, rows.rows()); }

}  // namespace bayeslin
