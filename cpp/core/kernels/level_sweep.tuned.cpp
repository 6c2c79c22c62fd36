#include "core/kernels/level_sweep.hpp"

#include "core/kernels/prefetch.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {

constexpr Index kLevelsAhead = 16;  // rows

namespace {

constexpr int kPacksInLine = kPerCacheLine / simd::kWidth;

// Sweeps one cache line of each vector. `Others` is the number of other factors, or 0 for any.
template <int Others>
BAYESLIN_INLINE void sweep_level(const Cells& cells, Index level, Index width, const double* in,
                                 const double* given, double* out, double* means) {
  const Index others = Others > 0 ? Others : cells.others;
  const Index first = cells.starts[level], end = cells.starts[level + 1];
  const Index* const places = cells.places;
  const double* const weights = cells.weights;
  const auto sum_at = [&](Index cell, int k) BAYESLIN_INLINE_LAMBDA {
    const double* const pack = in + k * simd::kWidth;
    simd::Pack sum = simd::load(pack + places[cell * others] * width);
    for (Index f = 1; f < others; ++f)
      sum = simd::add(sum, simd::load(pack + places[cell * others + f] * width));
    return sum;
  };
  simd::Pack mean[kPacksInLine];
  BAYESLIN_UNROLLED_FOR (int k = 0; k < kPacksInLine; ++k) mean[k] = simd::zero();
  double total = cells.ridge;
  for (Index cell = first; cell < end; ++cell) {
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kPacksInLine; ++k)
      mean[k] = simd::fma(simd::splat(weights[cell]), sum_at(cell, k), mean[k]);
    total += weights[cell];
  }
  BAYESLIN_UNROLLED_FOR (int k = 0; k < kPacksInLine; ++k) {
    const Index at = level * width + k * simd::kWidth;
    mean[k] = simd::divide(mean[k], simd::splat(total));
    if (given) mean[k] = simd::subtract(mean[k], simd::load(given + at));
    if (means) simd::store(means + at, mean[k]);
  }
  for (Index cell = first; out && cell < end; ++cell) {
    const simd::Pack weight = simd::splat(weights[cell]);
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kPacksInLine; ++k) {
      const simd::Pack step = simd::subtract(sum_at(cell, k), mean[k]);
      for (Index f = 0; f < others; ++f) {
        double* const at = out + places[cell * others + f] * width + k * simd::kWidth;
        simd::store(at, simd::fma(weight, step, simd::load(at)));
      }
    }
  }
}

template <int Others>
void sweep_levels(const Cells cells, Index first, Index end, Index width, const double* in,
                  const double* given, double* out, double* means) {
  for (Index level = first; level < end; ++level) {
    if (width == kPerCacheLine) {
      sweep_level<Others>(cells, level, kPerCacheLine, in, given, out, means);
      continue;
    }
    for (Index j = 0; j < width; j += kPerCacheLine) {
      sweep_level<Others>(cells, level, width, in + j, given ? given + j : nullptr,
                          out ? out + j : nullptr, means ? means + j : nullptr);
    }
  }
}

}  // namespace

void sweep_cells(const Cells& cells, Index first, Index end, Index width, const double* in,
                 const double* given, double* out, double* means) {
  const auto sweep = cells.others == 1   ? sweep_levels<1>
                     : cells.others == 2 ? sweep_levels<2>
                                         : sweep_levels<0>;
  sweep(cells, first, end, width, in, given, out, means);
}

void subtract_levels(double* rows, Index count, Index columns, const std::int32_t* codes,
                     Index otherwise, const double* values, Index stride, Index second) {
  constexpr Index kCachedValues = 1 << 12;
  const bool looks_ahead = otherwise * stride > kCachedValues;
  const auto values_of = [=](Index i) {
    return values + (codes[i] < 0 ? otherwise : codes[i]) * stride;
  };
  simd::with_row_width(columns, [=](auto width) {
    for (Index i = 0; i < count; ++i) {
      if (looks_ahead && i + kLevelsAhead < count) {
        for (const Index at : {Index{0}, second + width - 1})
          Prefetcher(values_of(i + kLevelsAhead) + at, 0, 0).advance();
      }
      double* const row = rows + i * round_up(width, kPerCacheLine);
      const double* const level_values = values_of(i);
      simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
        const simd::Pack left = simd::subtract(get(row), get(level_values));
        put(row, second ? simd::subtract(left, get(level_values + second)) : left);
      });
    }
  });
}

void add_to_levels(const double* rows, Index count, Index columns, const std::int32_t* codes,
                   double* sums, Index stride) {
  simd::with_row_width(columns, [=](auto width) {
    for (Index i = 0; i < count; ++i) {
      const double* const later = sums + codes[std::min(i + kLevelsAhead, count - 1)] * stride;
      for (const Index at : {Index{0}, width - 1}) Prefetcher(later + at, 0, 0).advance();
      double* const level_sums = sums + codes[i] * stride;
      simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
        put(level_sums, simd::add(get(level_sums), get(rows + i * width)));
      });
    }
  });
}

bool are_within(const std::int32_t* codes, Index count, std::int32_t least, Index end) {
  std::int32_t low = least, high = least;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, codes[i]);
    high = std::max(high, codes[i]);
  }
  return count == 0 || (low >= least && high < end);
}

}  // namespace bayeslin
