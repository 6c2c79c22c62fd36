// Numbering the distinct values of a column of keys, without sorting the rows.
#pragma once

#include <cstdint>

#include "core/base/types.hpp"

namespace bayeslin {

// The number of a row's group: its key's place among the sorted keys.
using Code = std::int32_t;

// Returns the distinct values in rising order, and writes each row's place among them to `codes`.
// Values in a narrow range go through a table with an entry for each, and others through hashing.
std::vector<std::int64_t> number_keys(const std::int64_t* values, Index count, Code* codes);

}  // namespace bayeslin
