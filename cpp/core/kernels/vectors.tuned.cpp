#include "core/kernels/vectors.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

double dot(const double* a, const double* b, Index count) {
  Pack totals[4] = {zero(), zero(), zero(), zero()};
  Index i = 0;
  for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
    BAYESLIN_UNROLLED_FOR (int k = 0; k < 4; ++k)
      totals[k] = fma(load(a + i + k * kWidth), load(b + i + k * kWidth), totals[k]);
  }
  Pack total = add(add(totals[0], totals[1]), add(totals[2], totals[3]));
  for_packs(i, count, [&](auto get, auto) { total = fma(get(a), get(b), total); });
  return sum(total);
}

void add_multiple(double factor, const double* a, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) { put(out, fma(splat(factor), get(a), get(out))); });
}

void multiply_by(const double* factors, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) { put(out, multiply(get(factors), get(out))); });
}

void add_columns(const double* const* columns, const double* factors, Index terms, Index count,
                 double* out) {
  Index k = 0;
  for (; k + 4 <= terms; k += 4) {
    const double* const from[] = {columns[k], columns[k + 1], columns[k + 2], columns[k + 3]};
    Pack by[4];
    BAYESLIN_UNROLLED_FOR (int j = 0; j < 4; ++j) by[j] = splat(factors[k + j]);
    for_packs(0, count, [&](auto get, auto put) {
      Pack total = get(out);
      BAYESLIN_UNROLLED_FOR (int j = 0; j < 4; ++j) total = fma(by[j], get(from[j]), total);
      put(out, total);
    });
  }
  for (; k < terms; ++k) add_multiple(factors[k], columns[k], count, out);
}

void dot_columns(const double* const* columns, Index terms, const double* a, Index count,
                 double* dots) {
  Index k = 0;
  for (; k + 4 <= terms; k += 4) {
    const double* const from[] = {columns[k], columns[k + 1], columns[k + 2], columns[k + 3]};
    Pack totals[4] = {zero(), zero(), zero(), zero()};
    for_packs(0, count, [&](auto get, auto) {
      const Pack shared = get(a);
      BAYESLIN_UNROLLED_FOR (int j = 0; j < 4; ++j)
        totals[j] = fma(get(from[j]), shared, totals[j]);
    });
    std::fill_n(dots + k, 4, 0.0);
    add_four_sums(totals, dots + k);
  }
  for (; k < terms; ++k) dots[k] = dot(columns[k], a, count);
}

void rotate(double cosine, double sine, const double* a, Index count, double* a_out, double* b) {
  for_packs(0, count, [&](auto get, auto put) {
    const Pack first = get(a), second = get(b);
    put(a_out, fma(splat(sine), second, multiply(splat(cosine), first)));
    put(b, fms(splat(sine), first, multiply(splat(cosine), second)));
  });
}

}  // namespace bayeslin
