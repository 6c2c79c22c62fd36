#include "core/kernels/short_runs.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

void centre_run(const double* const* rows, Index count, Index width, const double* anchor,
                const double* weights, double total, double* offset, double* out) {
  const Index stride = round_up(width, kPerCacheLine);
  double* column = out;
  simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
    const simd::Pack origin = get(anchor);
    simd::Pack sum = simd::zero();
    for (Index r = 0; r < count; ++r) {
      const simd::Pack shifted = simd::subtract(get(rows[r]), origin);
      simd::store(column + r * stride, shifted);
      sum = weights ? simd::fma(simd::splat(weights[r]), shifted, sum) : simd::add(sum, shifted);
    }
    const simd::Pack mean = simd::divide(sum, simd::splat(total));
    put(offset, mean);
    for (Index r = 0; r < count; ++r) {
      simd::Pack centred = simd::subtract(simd::load(column + r * stride), mean);
      if (weights) centred = simd::multiply(centred, simd::splat(std::sqrt(weights[r])));
      simd::store(column + r * stride, centred);
    }
    column += simd::kWidth;
  });
}

void add_outer_products(const double* rows, Index count, Index width, double* packed) {
  constexpr int kColumns = kPerCacheLine;
  const Index stride = round_up(width, kColumns);
  for (Index left = 0; left < width; left += kColumns) {
    for (Index top = 0; top < std::min(left + kColumns, width); top += simd::kWidth) {
      simd::Pack sums[kColumns];
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kColumns; ++k) sums[k] = simd::zero();
      for (const double* row = rows; row < rows + count * stride; row += stride) {
        const simd::Pack values = simd::load_once(row + top);
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kColumns; ++k)
          sums[k] = simd::fma(values, simd::splat(row[left + k]), sums[k]);
      }
      // The columns overlap in memory, so all are read before any is written.
      const auto for_columns = [&](auto visit) BAYESLIN_INLINE_LAMBDA {
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kColumns; ++k) {
          const Index j = left + k, entries = std::min<Index>(j + 1 - top, simd::kWidth);
          if (j < width && entries > 0) visit(sums[k], packed + packed_at(top, j), entries);
        }
      };
      for_columns([](simd::Pack& sum, double* at, Index entries) BAYESLIN_INLINE_LAMBDA {
        sum = simd::add(sum, simd::load_first(at, entries));
      });
      for_columns([](simd::Pack& sum, double* at, Index entries)
                      BAYESLIN_INLINE_LAMBDA { simd::store_first(at, entries, sum); });
    }
  }
}

void add_squares(const double* rows, Index count, Index width, double* squares) {
  const Index stride = round_up(width, kPerCacheLine);
  simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
    simd::Pack sum = simd::zero();
    for (const double* row = rows; row < rows + count * stride; row += stride)
      sum = simd::fma(get(row), get(row), sum);
    put(squares, simd::add(sum, get(squares)));
  });
}

void scatter_rows(const double* rows, Index count, Index columns, const Index* places,
                  double* out) {
  simd::with_row_width(columns, [=](auto width) {
    for (Index i = 0; i < count; ++i) {
      if (places[i] < 0) continue;
      simd::for_packs(0, width, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
        put(out + places[i] * width, get(rows + i * width));
      });
    }
  });
}

void add_about_origins(const double* rows, Index count, Index width, const double* weights,
                       const std::int32_t* codes, double* table) {
  constexpr double kFarHeavier = 16;
  constexpr Index kRowsAhead = 8;
  const Index padded = round_up(width, kPerCacheLine);
  const Index stride = kPerCacheLine + 3 * padded;
  for (Index i = 0; i < count; ++i) {
    const Index later = std::max(codes[std::min(i + kRowsAhead, count - 1)], 0);
    Prefetcher lines(table + later * stride, kCacheLine, 0);
    BAYESLIN_UNROLLED_FOR (int k = 0; k < 4; ++k) lines.advance();
    if (codes[i] < 0) continue;
    const double *const row = rows + i * padded, weight = weights ? weights[i] : 1;
    double* const group = table + codes[i] * stride;
    double *const origin = group + kPerCacheLine, *const sums = origin + padded,
                  *const squares = sums + padded;
    for (Index j = 0; weight > kFarHeavier * group[1] && j < width; ++j) {
      const double shift = origin[j] - row[j];
      squares[j] += shift * (2 * sums[j] + group[1] * shift);
      sums[j] += group[1] * shift;
      origin[j] = row[j];
    }
    group[0] += 1;
    group[1] += weight;
    simd::for_packs(0, padded, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
      const simd::Pack step = simd::subtract(get(row), get(origin));
      const simd::Pack weighted = simd::multiply(simd::splat(weight), step);
      const simd::Pack sum = simd::add(get(sums), weighted);
      const simd::Pack square = simd::fma(weighted, step, get(squares));
      put(sums, sum);
      put(squares, square);
    });
  }
}

}  // namespace bayeslin
