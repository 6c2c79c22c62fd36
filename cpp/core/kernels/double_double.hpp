// Numbers held as an unevaluated sum of two doubles, for about 32 digits. Relies on the compiler
// neither reordering nor fusing floating-point operations.
#pragma once

#include "simd.hpp"

namespace bayeslin {

struct TwoDoubles {
  double high = 0, low = 0;
};

// a + b exactly (Knuth).
inline TwoDoubles exact_sum(double a, double b) {
  const double high = a + b, from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}

// a b exactly. Without a fused multiply-add, by Dekker's split into 26-bit halves.
inline TwoDoubles exact_product(double a, double b) {
  const double high = a * b;
  if constexpr (simd::kHasFma) {
    return {high, std::fma(a, b, -high)};
  } else {
    const auto split = [](double x) {
      const double spread = 134217729.0 * x, top = spread - (spread - x);
      return TwoDoubles{top, x - top};
    };
    const TwoDoubles p = split(a), q = split(b);
    return {high, ((p.high * q.high - high) + p.high * q.low + p.low * q.high) + p.low * q.low};
  }
}

// (high, low) += a (b_high + b_low). The pair is left unnormalised, which long sums can afford.
inline void add_product(double& high, double& low, double a, double b_high, double b_low) {
  const TwoDoubles product = exact_product(a, b_high), total = exact_sum(high, product.high);
  high = total.high;
  low += total.low + (product.low + a * b_low);
}

inline TwoDoubles operator+(TwoDoubles a, TwoDoubles b) {
  const TwoDoubles total = exact_sum(a.high, b.high);
  return exact_sum(total.high, total.low + (a.low + b.low));
}

inline TwoDoubles operator*(TwoDoubles a, TwoDoubles b) {
  const TwoDoubles product = exact_product(a.high, b.high);
  return exact_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

}  // namespace bayeslin
