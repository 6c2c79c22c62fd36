#include "core/kernels/hinges.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

void add_magnitudes(double factor, const double* a, Index count, double* out) {
  const Pack times = splat(factor);
  for_packs(0, count, [&](auto get, auto put) { put(out, fma(times, abs(get(a)), get(out))); });
}

void add_ramp(double from, double to, double rise, const double* a, Index count, double* out) {
  const Pack start = splat(from), length = splat(to - from), slope = splat(rise / (to - from));
  for_packs(0, count, [&](auto get, auto put) {
    put(out, fma(slope, min(max(subtract(get(a), start), zero()), length), get(out)));
  });
}

void add_steps(double edge, const double* a, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) {
    put(out, add(get(out), where_less(splat(edge), get(a), splat(1), zero())));
  });
}

}  // namespace bayeslin
