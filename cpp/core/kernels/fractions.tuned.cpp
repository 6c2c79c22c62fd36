#include "core/kernels/fractions.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

// Adding 2⁵² rounds a smaller number to a whole one, and every larger number is whole already.
bool are_whole(const double* a, Index count) {
  const Pack rounder = splat(0x1p52);
  Pack fractions = zero();
  for_packs(0, count, [&](auto get, auto) {
    const Pack small = min(get(a), rounder);
    fractions = add(fractions, abs(subtract(subtract(add(small, rounder), rounder), small)));
  });
  return sum(fractions) == 0;
}

}  // namespace bayeslin
