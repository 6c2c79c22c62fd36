// A test for whole numbers, at the full width of the instruction set.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Returns whether each of `count` numbers, which are not negative, is whole.
bool are_whole(const double* a, Index count);

}  // namespace bayeslin
