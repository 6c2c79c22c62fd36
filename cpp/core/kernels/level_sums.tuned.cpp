#include "core/kernels/level_sums.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

void add_by_level(const Block& values, Index count, const double* weights, const Index* levels,
                  Block& sums) {
  for (Index i = 0; i < count; ++i) {
    const double* const from = values.column(i);
    double* const total = sums.column(levels[i]);
    const Pack weight = splat(weights[i]);
    for (Index j = 0; j < values.rows(); j += kWidth)
      store(total + j, fma(weight, load(from + j), load(total + j)));
  }
}

}  // namespace bayeslin
