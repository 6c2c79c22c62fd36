#include "core/kernels/power_sums.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

PowerSums power_sums(const double* x, double centre, double scale, const double* weights,
                     const double* excess, Index count) {
  Pack second = zero(), third = zero(), fourth = zero(), sixth = zero();
  Pack linear = zero(), quadratic = zero();
  for_packs(0, count, [&](auto get, auto) {
    // Past the end x is zero, which may be far from the centre, so c is kept within its range.
    const Pack unbounded = multiply(subtract(get(x), splat(centre)), splat(scale));
    const Pack c = min(max(unbounded, splat(-1)), splat(1));
    const Pack squared = multiply(c, c), weighted = multiply(get(weights), squared);
    second = add(second, weighted);
    third = fma(weighted, abs(c), third);
    fourth = fma(weighted, squared, fourth);
    sixth = fma(multiply(weighted, squared), squared, sixth);
    linear = fma(get(excess), c, linear);
    quadratic = fma(get(excess), squared, quadratic);
  });
  return {sum(second), sum(third), sum(fourth), sum(sixth), sum(linear), sum(quadratic)};
}

}  // namespace bayeslin
