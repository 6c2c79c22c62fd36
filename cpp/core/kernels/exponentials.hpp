// The exponential and the logarithm of runs of doubles, at the full width of the instruction set.
// Both are right to a few units in the last place. `out` may be `in`.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// The arguments are held within ±kLargestExponent, so that a result can still be squared.
inline constexpr double kLargestExponent = 345;
void exponentials(const double* in, Index count, double* out);

// The arguments must be finite, and not negative. Zero is taken for the least normal number.
void logarithms(const double* in, Index count, double* out);

}  // namespace bayeslin
