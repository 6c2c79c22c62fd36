// Plain loops, in lanes that the compiler turns into vectors.
#include "core/kernels/exact_sums.hpp"

#include "core/kernels/prefetch.hpp"

namespace bayeslin {

TwoDoubles exact_dot(const double* x, const double* high, const double* low, Index count) {
  double highs[kPerCacheLine] = {}, lows[kPerCacheLine] = {};
  for (Index i = 0; i < count; i += kPerCacheLine) {
    for (Index k = 0; k < kPerCacheLine; ++k)
      add_product(highs[k], lows[k], x[i + k], high[i + k], low[i + k]);
  }
  TwoDoubles total;
  for (Index k = 0; k < kPerCacheLine; ++k) total = total + TwoDoubles{highs[k], lows[k]};
  return total;
}

void add_exact_multiple(TwoDoubles factor, const double* __restrict x, Index count,
                        double* __restrict high, double* __restrict low) {
  for (Index i = 0; i < count; ++i) add_product(high[i], low[i], x[i], factor.high, factor.low);
}

double weigh_exactly(const double* weights, Index count, double* high, double* low) {
  double squares = 0;
  for (Index i = 0; i < count; ++i) {
    const TwoDoubles r = exact_sum(high[i], low[i]), weighted = r * TwoDoubles{weights[i], 0};
    squares += weighted.high * r.high;
    high[i] = weighted.high;
    low[i] = weighted.low;
  }
  return squares;
}

}  // namespace bayeslin
