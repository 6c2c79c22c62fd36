#include "core/kernels/vectors.hpp"

#include "core/base/parallel.hpp"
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

void add_products(double factor, const double* a, const double* b, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) {
    put(out, fma(multiply(splat(factor), get(a)), get(b), get(out)));
  });
}

void multiply_by(const double* factors, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) { put(out, multiply(get(factors), get(out))); });
}

void squares(const double* a, Index count, double* out) {
  for_packs(0, count, [&](auto get, auto put) { put(out, multiply(get(a), get(a))); });
}

void square_roots(const double* a, Index count, double* out) {
  for (Index i = 0; i < count; ++i) out[i] = std::sqrt(a[i]);
}

Extent extent_of(const double* a, Index count) {
  Pack totals[2] = {zero(), zero()}, low = splat(kInfinity), high = splat(-kInfinity);
  Index i = 0;
  for (; i + 2 * kWidth <= count; i += 2 * kWidth) {
    const Pack first = load(a + i), second = load(a + i + kWidth);
    totals[0] = add(totals[0], first);
    totals[1] = add(totals[1], second);
    low = min(low, min(first, second));
    high = max(high, max(first, second));
  }
  Extent found{sum(add(totals[0], totals[1])), -largest(subtract(zero(), low)), largest(high)};
  for (; i < count; ++i)
    found = {found.sum + a[i], std::min(found.least, a[i]), std::max(found.largest, a[i])};
  return found;
}

void Combination::add_to(double* out, Index count) const {
  constexpr Index kMostBands = 4, kLeastBand = 256;
  const Index band = round_up(std::max(kLeastBand, ceil_divide(count, kMostBands)), kWidth);
  if (count <= band)
    return add_columns(columns_.data(), factors_.data(), length(factors_), count, out);
  // This loop is limited by the cache, where reading a number costs about eight flops.
  parallel_for(ceil_divide(count, band), 8.0 * double(count * length(factors_)), [&](Index task) {
    std::vector<const double*> parts = columns_;
    for (const double*& part : parts) part += task * band;
    add_columns(parts.data(), factors_.data(), length(factors_),
                std::min(band, count - task * band), out + task * band);
  });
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
