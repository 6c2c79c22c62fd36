// How close to the ends of float64, which are near 1e-308 and 1e308, the core lets a number come.
#pragma once

namespace bayeslin {

// A sum of squares, a variance or a penalty. Ten more of the same can still be added.
inline constexpr double kLargestSquare = 1e307;
inline constexpr double kSmallestSquare = 1e-307;

// A value in the data, or the norm of a column: its square is within the bound above.
inline constexpr double kLargestValue = 1e153;

// Between these, a number can be squared and summed with all its digits and no scaling.
inline constexpr double kSmallestSquarable = 1e-140;
inline constexpr double kLargestSquarable = 1e140;

// Stand-ins for zero and infinity that can be inverted, and then multiplied by a modest factor.
inline constexpr double kTiny = 1e-300;
inline constexpr double kHuge = 1e300;

}  // namespace bayeslin
