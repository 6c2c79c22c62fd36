// What a search must add when the features can fit every row, and the evidence may leave no noise.
#pragma once

#include <functional>

#include "core/solve/system.hpp"

namespace bayeslin::evidence {

// On columns of unit norm, this penalty leaves every direction that is more than rounding as it is.
inline constexpr double kNoShrinking = 1e-9;
inline constexpr double kHalfCoefficient = 0.5;  // a rank is whole, but for rounding

// The degrees of freedom that the search then keeps for the noise.
inline double reserved_dof(double available) {
  constexpr double kEnough = 5;  // a t distribution then has four moments
  return std::min(kEnough, available / 2);
}

// N, less any repeats among the rows of wide data. Such data is fitted exactly whatever its noise,
// so a repeat that is fitted too says nothing of the noise, though it counts towards N.
inline double distinct_weight(const System& system, double rank, double unexplained_share) {
  constexpr double kFittedExactly = 1e-12;  // of the squares of y
  const double free = system.free_weight(), rows = std::min(free, double(system.rows));
  const double varying = double((system.x_norms.array() > 0).count());
  const bool is_wide = rank < varying - kHalfCoefficient && rows <= std::min(2 * varying, 4 * rank);
  return is_wide && unexplained_share < kFittedExactly ? std::min(free, std::round(rank)) : free;
}

// A root of f between a and b, where f has the opposite signs fa and fb (the Illinois method:
// Dowell and Jarratt, 1971). The argument is a logarithm.
inline double find_root(const std::function<double(double)>& f, double a, double fa, double b,
                        double fb) {
  constexpr int kMostSteps = 100;     // it needs about ten
  constexpr double kSettled = 1e-13;  // a step that changes no printed digit
  for (int step = 0; step < kMostSteps && std::abs(b - a) > kSettled; ++step) {
    const double c = b - fb * (b - a) / (fb - fa);
    if (!(std::abs(c - b) > kSettled / 10)) break;
    const double fc = f(c);
    if ((fc > 0) == (fb > 0)) {
      fa /= 2;
    } else {
      a = b;
      fa = fb;
    }
    b = c;
    fb = fc;
  }
  return b;
}

}  // namespace bayeslin::evidence
