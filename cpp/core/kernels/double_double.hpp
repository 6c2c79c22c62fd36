// Numbers held as an unevaluated sum of two doubles, for about 32 digits. Relies on the compiler
// neither reordering nor fusing floating-point operations (Dekker, 1971; Ogita, Rump and Oishi,
// "Accurate sum and dot product", 2005).
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct TwoDoubles {
  double high = 0, low = 0;
};

// Returns a + b exactly (Knuth).
inline TwoDoubles exact_sum(double a, double b) {
  const double high = a + b, from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}

inline TwoDoubles operator+(TwoDoubles a, TwoDoubles b) {
  const TwoDoubles total = exact_sum(a.high, b.high);
  return exact_sum(total.high, total.low + (a.low + b.low));
}

// Products have two variants, under two names so that the linker keeps them apart.
#if defined(BAYESLIN_LANES) || defined(__aarch64__)
inline namespace fused {
inline constexpr bool kFusesProducts = true;
#else
inline namespace split {
inline constexpr bool kFusesProducts = false;
#endif

// Returns a b exactly. Without a fused multiply-add, it uses Dekker's split into 26-bit halves.
inline TwoDoubles exact_product(double a, double b) {
  const double high = a * b;
  if constexpr (kFusesProducts) {
    return {high, std::fma(a, b, -high)};
  } else {
    const auto halves = [](double x) {
      const double lifted = ((1 << 27) + 1) * x, top = lifted - (lifted - x);
      return TwoDoubles{top, x - top};
    };
    const TwoDoubles p = halves(a), q = halves(b);
    return {high, ((p.high * q.high - high) + p.high * q.low + p.low * q.high) + p.low * q.low};
  }
}

// (high, low) += a (b_high + b_low). The pair is left unnormalised, which long sums can afford.
inline void add_product(double& high, double& low, double a, double b_high, double b_low) {
  const TwoDoubles product = exact_product(a, b_high), total = exact_sum(high, product.high);
  high = total.high;
  low += total.low + (product.low + a * b_low);
}

inline TwoDoubles operator*(TwoDoubles a, TwoDoubles b) {
  const TwoDoubles product = exact_product(a.high, b.high);
  return exact_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

}  // inline namespace
}  // namespace bayeslin
