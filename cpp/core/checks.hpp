// Naming bad values. Fast loops only notice that something is wrong, and call these to say what.
#pragma once

#include "errors.hpp"
#include "rows.hpp"

namespace bayeslin {

// Values beyond this have squares that overflow float64, or soon would when summed.
inline constexpr double kLargestValue = 1e153;

inline bool is_usable(double value) { return std::abs(value) <= kLargestValue; }
inline bool is_usable_weight(double value) { return value >= 0 && value <= kLargestValue; }

// Refuses a value that is NaN, infinite, too large or, failing those, negative.
[[noreturn]] void refuse_value(const std::string& name, const std::string& place, double value);

// Refuses the first bad value among `count` rows from `first`, if there is one.
void check_rows(const Rows& rows, Index first, Index count);
void check_rows(const Data& data, Index first, Index count);

inline void check_rows(const Rows& rows) { check_rows(rows, 0, rows.rows()); }

}  // namespace bayeslin
