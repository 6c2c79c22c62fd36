#include "core/kernels/matrix_product.hpp"

#include <memory>

#include "core/kernels/prefetch.hpp"
#include "core/kernels/simd.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

using namespace simd;

// A tile's sums fill three quarters of the registers. A strip of b stays in the first-level cache,
// and a slab of a in the second.
constexpr int kTallPacks = 3, kTall = kTallPacks * kWidth, kWide = kRegisters / 4;
constexpr Index kDepth = 256, kSlabRows = 96, kSlabColumns = 480;

// Copies `from` into strips of Height rows, each column by column. Missing rows are zero.
template <int Height>
void pack_strips(const Operand& from, double* to) {
  const Index depth = from.columns;
  for (Index first = 0; first < from.rows; first += Height, to += Height * depth) {
    const Index rows = std::min<Index>(Height, from.rows - first);
    Index k = 0;
    if (rows == Height && from.row_stride == 1) {
      for (; k < depth; ++k) {
        BAYESLIN_UNROLLED_FOR (int i = 0; i < Height; i += kWidth)
          store(to + k * Height + i, load(from.at(first, k) + i));
      }
    } else if (rows == Height) {
      for (; k + kWidth <= depth; k += kWidth) {
        BAYESLIN_UNROLLED_FOR (int i = 0; i < Height; i += kWidth) {
          Pack square[kWidth];
          BAYESLIN_UNROLLED_FOR (int r = 0; r < kWidth; ++r)
            square[r] = load(from.at(first + i + r, k));
          transpose(square);
          BAYESLIN_UNROLLED_FOR (int c = 0; c < kWidth; ++c)
            store(to + (k + c) * Height + i, square[c]);
        }
      }
    }
    std::fill(to + k * Height, to + depth * Height, 0.0);
    for (Index i = 0; i < rows; ++i) {
      for (Index c = k; c < depth; ++c) to[c * Height + i] = *from.at(first + i, c);
    }
  }
}

// The first `rows` and `columns` of out grow by factor times the product of two strips.
template <int Packs>
void product_tile(const double* a, const double* b, Index depth, double factor, Index rows,
                  Index columns, double* out, Index stride) {
  Pack sums[kWide][Packs];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < kWide; ++j) {
    BAYESLIN_UNROLLED_FOR (int i = 0; i < Packs; ++i) {
      sums[j][i] = zero();
      Prefetcher{out + std::min<Index>(j, columns - 1) * stride + i * kWidth, 0, 0}.advance();
    }
  }
  for (const double* const end = b + depth * kWide; b < end; a += kTall, b += kWide) {
    Pack left[Packs];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < Packs; ++i) left[i] = load(a + i * kWidth);
    BAYESLIN_UNROLLED_FOR (int j = 0; j < kWide; ++j) {
      const Pack right = splat(b[j]);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < Packs; ++i)
        sums[j][i] = fma(left[i], right, sums[j][i]);
    }
  }
  const Index last = rows - (Packs - 1) * kWidth;
  BAYESLIN_UNROLLED_FOR (int j = 0; j < kWide; ++j) {
    if (j >= columns) break;
    BAYESLIN_UNROLLED_FOR (int i = 0; i < Packs; ++i) {
      double* const to = out + j * stride + i * kWidth;
      if (i < Packs - 1 || last == kWidth) {
        store(to, fma(splat(factor), sums[j][i], load(to)));
      } else {
        store_first(to, last, fma(splat(factor), sums[j][i], load_first(to, last)));
      }
    }
  }
}

// With one column in b, copying would cost more than the arithmetic.
void multiply_vector(double factor, const Operand& a, const double* b, double* out) {
  constexpr Index kTerms = 4;
  const bool by_dots = a.row_stride != 1;
  const Operand runs = by_dots ? a.transposed() : a;
  for (Index j = 0; j < runs.columns; j += kTerms) {
    const Index terms = std::min(kTerms, runs.columns - j);
    const double* columns[kTerms];
    double values[kTerms];
    for (Index k = 0; k < terms; ++k) columns[k] = runs.at(0, j + k);
    if (by_dots) {
      dot_columns(columns, terms, b, runs.rows, values);
      for (Index k = 0; k < terms; ++k) out[j + k] += factor * values[k];
    } else {
      for (Index k = 0; k < terms; ++k) values[k] = factor * b[j + k];
      add_columns(columns, values, terms, runs.rows, out);
    }
  }
}

}  // namespace

void multiply_add(double factor, const Operand& a, const Operand& b, double* out,
                  Index out_stride) {
  if (a.rows == 0 || a.columns == 0 || b.columns == 0) return;
  if (b.columns == 1 && b.row_stride == 1) return multiply_vector(factor, a, b.data, out);
  const Index most_depth = ceil_divide(a.columns, ceil_divide(a.columns, kDepth));
  const Index a_size = round_up(std::min(a.rows, kSlabRows), kTall) * most_depth;
  const Index b_size = round_up(std::min(b.columns, kSlabColumns), kWide) * most_depth;
  struct alignas(kCacheLine) Unset {
    double values[kPerCacheLine];
  };
  const std::unique_ptr<Unset[]> room(new Unset[ceil_divide(a_size + b_size, kPerCacheLine)]);
  double *const slab = reinterpret_cast<double*>(room.get()), *const strips = slab + a_size;

  for (Index j0 = 0; j0 < b.columns; j0 += kSlabColumns) {
    const Index width = std::min(kSlabColumns, b.columns - j0);
    for (Index k = 0; k < a.columns; k += most_depth) {
      const Index depth = std::min(most_depth, a.columns - k);
      pack_strips<kWide>(b.part(k, j0, depth, width).transposed(), strips);
      for (Index i0 = 0; i0 < a.rows; i0 += kSlabRows) {
        const Index height = std::min(kSlabRows, a.rows - i0);
        pack_strips<kTall>(a.part(i0, k, height, depth), slab);
        for (Index j = 0; j < width; j += kWide) {
          for (Index i = 0; i < height; i += kTall) {
            const Index rows = std::min<Index>(kTall, height - i);
            const auto tile = rows > 2 * kWidth ? product_tile<3>
                              : rows > kWidth   ? product_tile<2>
                                                : product_tile<1>;
            tile(slab + i * depth, strips + j * depth, depth, factor, rows,
                 std::min<Index>(kWide, width - j), out + (i0 + i) + (j0 + j) * out_stride,
                 out_stride);
          }
        }
      }
    }
  }
}

}  // namespace bayeslin
