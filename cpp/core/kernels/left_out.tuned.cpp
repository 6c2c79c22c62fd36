#include "core/kernels/left_out.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

bool inflate_for_leaving_out(const double* left_out, const double* roots, Index count,
                             double* leverages) {
  constexpr double kOnlyRounding = 1e-12;
  Pack least = splat(1);
  for_packs(0, count, [&](auto get, auto put) {
    const Pack kept = fms(get(left_out), get(leverages), splat(1));
    least = min(least, kept);
    put(leverages, divide(get(roots), kept));
  });
  return !any_less(least, splat(kOnlyRounding));
}

double scaled_squared_distance(const double* a, const double* b, const double* scales,
                               Index count) {
  Pack total = zero();
  for_packs(0, count, [&](auto get, auto) {
    const Pack term = multiply(subtract(get(a), get(b)), get(scales));
    total = fma(term, term, total);
  });
  return sum(total);
}

}  // namespace bayeslin
