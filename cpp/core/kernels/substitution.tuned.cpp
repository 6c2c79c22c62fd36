#include "core/kernels/substitution.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

using namespace simd;

constexpr Index kCorner = 24;  // the side of a triangle that is too small to repay matrix products

// Each lane solves for one column.
void substitute_corner(const Operand& t, bool is_upper, double* x, Index stride, Index count) {
  constexpr int kPacks = 2, kColumns = kPacks * kWidth;
  const Index size = t.rows;
  double rows[kCorner][kColumns] = {};
  for (Index first = 0; first < count; first += kColumns) {
    const Index columns = std::min<Index>(kColumns, count - first);
    for (Index c = 0; c < columns; ++c) {
      for (Index i = 0; i < size; ++i) rows[i][c] = x[(first + c) * stride + i];
    }
    for (Index step = 0; step < size; ++step) {
      const Index j = is_upper ? size - 1 - step : step;
      const double pivot = *t.at(j, j);
      BAYESLIN_UNROLLED_FOR (int c = 0; c < kColumns; ++c) rows[j][c] /= pivot;
      Pack known[kPacks];
      BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p) known[p] = load(rows[j] + p * kWidth);
      for (Index i = is_upper ? 0 : j + 1; i < (is_upper ? j : size); ++i) {
        const Pack entry = splat(*t.at(i, j));
        BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p)
          store(rows[i] + p * kWidth, fms(entry, known[p], load(rows[i] + p * kWidth)));
      }
    }
    for (Index c = 0; c < columns; ++c) {
      for (Index i = 0; i < size; ++i) x[(first + c) * stride + i] = rows[i][c];
    }
  }
}

// Solves for a few unknowns at a time, so that T is read in the order in which it is stored.
void substitute_vector(const Operand& t, bool is_upper, double* x) {
  constexpr Index kUnknowns = 8;
  const Index size = t.rows;
  const bool by_columns = t.row_stride == 1;
  for (Index done = 0; done < size; done += kUnknowns) {
    const Index count = std::min(kUnknowns, size - done), rest = size - done - count;
    const Index first = is_upper ? rest : done, last = first + count;
    const Index solved = is_upper ? last : 0, unsolved = is_upper ? 0 : last;
    if (!by_columns) {
      multiply_add(-1, t.part(first, solved, count, done), {x + solved, done, 1, 1, 0}, x + first,
                   0);
    }
    for (Index step = 0; step < count; ++step) {
      const Index j = is_upper ? last - 1 - step : first + step;
      const double known = x[j] /= *t.at(j, j);
      for (Index i = is_upper ? first : j + 1; i < (is_upper ? j : last); ++i)
        x[i] = scalar_fma(-known, *t.at(i, j), x[i]);
    }
    if (by_columns) {
      multiply_add(-1, t.part(unsolved, first, rest, count), {x + first, count, 1, 1, 0},
                   x + unsolved, 0);
    }
  }
}

}  // namespace

// Splits T in halves recursively, so that nearly all the work is in matrix products.
void substitute(const Operand& t, bool is_upper, double* x, Index stride, Index count) {
  const Index size = t.rows;
  if (count == 1) return substitute_vector(t, is_upper, x);
  if (size <= kCorner) return substitute_corner(t, is_upper, x, stride, count);
  const Index half = round_up(size / 2, kCorner);
  const Index early = is_upper ? half : 0, early_size = is_upper ? size - half : half;
  const Index late = is_upper ? 0 : half, late_size = size - early_size;
  substitute(t.part(early, early, early_size, early_size), is_upper, x + early, stride, count);
  multiply_add(-1, t.part(late, early, late_size, early_size),
               {x + early, early_size, count, 1, stride}, x + late, stride);
  substitute(t.part(late, late, late_size, late_size), is_upper, x + late, stride, count);
}

}  // namespace bayeslin
