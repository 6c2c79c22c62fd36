#include "core/kernels/cross_products.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

using namespace simd;

// A tile is four columns of a against this many of b. Its sums fill three quarters of the
// registers.
constexpr int kTileColumns = 3 * kRegisters / 16;

// Stands in for the weights where there are none.
struct Unweighted {};
BAYESLIN_INLINE Pack weighed(Pack a, Unweighted) { return a; }
BAYESLIN_INLINE Pack weighed(Pack a, const double* weights) { return multiply(a, load(weights)); }
BAYESLIN_INLINE void step_on(Unweighted) {}
BAYESLIN_INLINE void step_on(const double*& weights) { weights += kWidth; }

template <int Count, class Weights>
BAYESLIN_INLINE void tile(Weights weights, const double* a, Index a_stride, const double* b,
                          Index b_stride, Index rows, double* out, Index out_stride,
                          Prefetcher& prefetcher) {
  Pack sums[Count][4];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
    sums[j][0] = sums[j][1] = sums[j][2] = sums[j][3] = zero();
  const double* const end = a + rows;
  do {
    prefetcher.advance();
    Pack right[Count];
    BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
      right[j] = weighed(load(b + j * b_stride), weights);
    BAYESLIN_UNROLLED_FOR (int i = 0; i < 4; ++i) {
      const Pack left = Count > 1 ? load_once(a + i * a_stride) : load(a + i * a_stride);
      BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
        sums[j][i] = fma(left, right[j], sums[j][i]);
    }
    a += kWidth;
    step_on(weights);
    b += kWidth;
  } while (a < end);
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) add_four_sums(sums[j], out + j * out_stride);
}

// Adds the upper triangle of the cross-products of Count columns with themselves.
template <int Count, class Weights>
BAYESLIN_INLINE void corner(Weights weights, const double* a, Index stride, Index rows, double* out,
                            Index out_stride, Prefetcher& prefetcher) {
  Pack sums[Count][4];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
    sums[j][0] = sums[j][1] = sums[j][2] = sums[j][3] = zero();
  const double* const end = a + rows;
  do {
    prefetcher.advance();
    Pack loaded[Count];
    BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) {
      loaded[j] = load_once(a + j * stride);
      const Pack right = weighed(loaded[j], weights);
      BAYESLIN_UNROLLED_FOR (int i = 0; i <= j; ++i) sums[j][i] = fma(loaded[i], right, sums[j][i]);
    }
    a += kWidth;
    step_on(weights);
  } while (a < end);
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) add_four_sums(sums[j], out + j * out_stride);
}

template <class Weights>
struct Product {
  Weights weights;
  const Block &a, &b;
  double* out;
  Index out_stride;
  Prefetcher prefetcher;

  // Adds the products of four columns of a, from i, with `count` columns of b, from j.
  template <int Count = kTileColumns>
  BAYESLIN_INLINE void add_tile(Index i, Index j, Index count) {
    if constexpr (Count > 1) {
      if (count < Count) return add_tile<Count - 1>(i, j, count);
    }
    tile<Count>(weights, a.column(i), a.stride(), b.column(j), b.stride(), a.rows(),
                out + i + j * out_stride, out_stride, prefetcher);
  }

  // Adds the upper triangle of the cross-products of the columns from `first` to `last`.
  BAYESLIN_INLINE void add_triangle(Index first, Index last) {
    for (Index i = first; i < last; i += 4) {
      double* const to = out + i + i * out_stride;
      switch (last - i) {
        case 1:
          return corner<1>(weights, a.column(i), a.stride(), a.rows(), to, out_stride, prefetcher);
        case 2:
          return corner<2>(weights, a.column(i), a.stride(), a.rows(), to, out_stride, prefetcher);
        case 3:
          return corner<3>(weights, a.column(i), a.stride(), a.rows(), to, out_stride, prefetcher);
        default:
          corner<4>(weights, a.column(i), a.stride(), a.rows(), to, out_stride, prefetcher);
      }
      for (Index j = i + 4, count; j < last; j += count) {
        count = tile_columns(last - j);
        add_tile(i, j, count);
      }
    }
  }

  // A narrow tile has too few sums to keep the processor busy, so the last two tiles share their
  // columns evenly.
  static Index tile_columns(Index left) {
    return left > kTileColumns && left < 2 * kTileColumns - 1 ? (left + 1) / 2
                                                              : std::min<Index>(left, kTileColumns);
  }
};

Index tiles_in_triangle(Index columns) {
  Index tiles = 0;
  for (Index rest = columns; rest > 0; rest -= 4)
    tiles += 1 + ceil_divide(std::max<Index>(rest - 4, 0), kTileColumns);
  return tiles;
}

}  // namespace

void add_cross_products(const Block& a, const Block& b, double* out, Index out_stride,
                        Upcoming upcoming) {
  // A few columns of a stay in the first-level cache, and a panel of b in the second.
  constexpr Index kPanel = 96;
  const Index rows = a.rows(), resident = rows > 192 ? 8 : 12;
  if (rows == 0) return;
  const bool upper = &a == &b;
  const Index tiles = upper ? tiles_in_triangle(a.columns())
                            : ceil_divide(a.columns(), 4) * ceil_divide(b.columns(), kTileColumns);
  Product<Unweighted> product{
      {},         a,
      b,          out,
      out_stride, {upcoming.start ? upcoming.start : out, upcoming.bytes, tiles * rows / kWidth}};
  for (Index panel = 0; panel < b.columns(); panel += kPanel) {
    const Index end = std::min(panel + kPanel, b.columns());
    for (Index first = 0; first < (upper ? end : a.columns()); first += resident) {
      const Index last = std::min(first + resident, a.columns());
      if (upper && first >= panel) product.add_triangle(first, last);
      for (Index j = upper ? std::max(panel, last) : panel, count; j < end; j += count) {
        count = product.tile_columns(end - j);
        // With no rows to come, the columns of b that come next are fetched instead.
        if (!upcoming.start && j + count < end) {
          product.prefetcher = {b.column(j + count), kTileColumns * 8 * b.stride(),
                                resident / 4 * rows / kWidth};
        }
        for (Index i = first; i < last; i += 4) product.add_tile(i, j, count);
      }
    }
  }
}

void add_weighted_cross_products(const Block& a, const double* weights, double* out,
                                 Index out_stride, Upcoming upcoming) {
  if (a.rows() == 0) return;
  const Prefetcher prefetcher(upcoming.start ? upcoming.start : out, upcoming.bytes,
                              tiles_in_triangle(a.columns()) * a.rows() / kWidth);
  Product<const double*>{weights, a, a, out, out_stride, prefetcher}.add_triangle(0, a.columns());
}

}  // namespace bayeslin
