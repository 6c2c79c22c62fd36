#include "core/kernels/level_sweep.hpp"

#include "core/kernels/prefetch.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {

constexpr Index kLevelsAhead = 16;  // rows

void sweep_cells(const Cells& cells, Index first, Index end, Index width, const double* in,
                 const double* given, double* out, double* means) {
  const auto [starts, places, weights, others, ridge] = cells;
  const auto sweep = [&, starts = starts, places = places, weights = weights,
                      ridge = ridge](Index count) BAYESLIN_INLINE_LAMBDA {
    for (Index level = first; level < end; ++level) {
      simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
        const auto sum_at = [&](Index cell) BAYESLIN_INLINE_LAMBDA {
          simd::Pack sum = get(in + places[cell * count] * width);
          for (Index f = 1; f < count; ++f)
            sum = simd::add(sum, get(in + places[cell * count + f] * width));
          return sum;
        };
        simd::Pack mean = simd::zero();
        double total = ridge;
        for (Index cell = starts[level]; cell < starts[level + 1]; ++cell) {
          mean = simd::fma(simd::splat(weights[cell]), sum_at(cell), mean);
          total += weights[cell];
        }
        mean = simd::divide(mean, simd::splat(total));
        if (given) mean = simd::subtract(mean, get(given + level * width));
        if (means) put(means + level * width, mean);
        for (Index cell = starts[level]; out && cell < starts[level + 1]; ++cell) {
          const simd::Pack step = simd::subtract(sum_at(cell), mean);
          for (Index f = 0; f < count; ++f) {
            double* const at = out + places[cell * count + f] * width;
            put(at, simd::fma(simd::splat(weights[cell]), step, get(at)));
          }
        }
      });
    }
  };
  others == 1 ? sweep(1) : others == 2 ? sweep(2) : sweep(others);
}

void subtract_levels(double* rows, Index count, Index width, const std::int32_t* codes,
                     Index otherwise, const double* values, Index stride, Index second) {
  const Index padded = round_up(width, kPerCacheLine);
  const auto values_of = [&](Index i) {
    return values + (codes[i] < 0 ? otherwise : codes[i]) * stride;
  };
  for (Index i = 0; i < count; ++i) {
    const double* const later = values_of(std::min(i + kLevelsAhead, count - 1));
    for (const Index at : {Index{0}, second, second + width - 1})
      Prefetcher(later + at, 0, 0).advance();
    double* const row = rows + i * padded;
    const double* const level_values = values_of(i);
    simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
      const simd::Pack left = simd::subtract(get(row), get(level_values));
      put(row, second ? simd::subtract(left, get(level_values + second)) : left);
    });
  }
}

void add_to_levels(const double* rows, Index count, Index width, const std::int32_t* codes,
                   double* sums, Index stride) {
  for (Index i = 0; i < count; ++i) {
    const double* const later = sums + codes[std::min(i + kLevelsAhead, count - 1)] * stride;
    for (const Index at : {Index{0}, width - 1}) Prefetcher(later + at, 0, 0).advance();
    double* const level_sums = sums + codes[i] * stride;
    simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
      put(level_sums, simd::add(get(level_sums), get(rows + i * width)));
    });
  }
}

}  // namespace bayeslin
