// The loops have no branches, so that the compiler turns each into vector instructions.
#include "core/kernels/exponentials.hpp"

#include <cstdint>
#include <cstring>

#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

template <class To, class From>
BAYESLIN_INLINE To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// ln 2, in two parts. The first has so few digits that its product with an exponent is exact.
constexpr double kLogTwoHigh = 0x1.62e42fee00000p-1, kLogTwoLow = 0x1.a39ef35793c76p-33;
// Adding this rounds a small number to a whole one, which is then in the lowest bits.
constexpr double kRounder = 0x1.8p52;

constexpr double inverse_factorial(int k) { return k == 0 ? 1 : inverse_factorial(k - 1) / k; }

template <int K>
BAYESLIN_INLINE double exponential_series(double r) {
  constexpr double kTerm = inverse_factorial(K);
  if constexpr (K == 13) {
    return kTerm;
  } else {
    return simd::scalar_fma(exponential_series<K + 1>(r), r, kTerm);
  }
}

void hold_within(const double* in, Index count, double least, double most, double* out) {
  simd::for_packs(0, count, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
    put(out, simd::min(simd::max(get(in), simd::splat(least)), simd::splat(most)));
  });
}

}  // namespace

// eˣ = 2ᵏeʳ, where k is whole and |r| ≤ ½ ln 2.
void exponentials(const double* in, Index count, double* out) {
  hold_within(in, count, -kLargestExponent, kLargestExponent, out);
  for (Index i = 0; i < count; ++i) {
    const double rounded = out[i] * 1.4426950408889634 + kRounder, k = rounded - kRounder;
    const double r = (out[i] - k * kLogTwoHigh) - k * kLogTwoLow;
    const std::uint64_t power = (same_bits<std::uint64_t>(rounded) + 1023) << 52;
    out[i] = exponential_series<0>(r) * same_bits<double>(power);
  }
}

// x = 2ᵏm, where m is within a factor √2 of 1, and ln m = 2 artanh((m - 1) / (m + 1)).
void logarithms(const double* in, Index count, double* out) {
  constexpr std::uint64_t kOne = 0x3ff0000000000000, kRootOfHalf = 0x3fe6a09e667f3bcd;
  hold_within(in, count, std::numeric_limits<double>::min(), std::numeric_limits<double>::max(),
              out);
  for (Index i = 0; i < count; ++i) {
    const std::uint64_t bits = same_bits<std::uint64_t>(out[i]);
    const std::uint64_t exponent = (bits + (kOne - kRootOfHalf)) >> 52;
    const double k =
        same_bits<double>(exponent | same_bits<std::uint64_t>(kRounder)) - (kRounder + 1023);
    const double m = same_bits<double>(bits - (exponent << 52) + kOne);
    const double t = (m - 1) / (m + 1), squared = t * t;
    double series = 2.0 / 21;
    BAYESLIN_UNROLLED_FOR (int odd = 19; odd > 0; odd -= 2)
      series = simd::scalar_fma(series, squared, 2.0 / odd);
    out[i] = k * kLogTwoHigh + (t * series + k * kLogTwoLow);
  }
}

}  // namespace bayeslin
