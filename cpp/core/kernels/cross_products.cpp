#include "cross_products.hpp"

namespace bayeslin {
namespace {

using namespace simd;

// Four columns of a against Count of b: twelve sums and four operands fill sixteen registers.
template <int Count>
BAYESLIN_INLINE void tile(const double* a, Index a_stride, const double* b, Index b_stride,
                          Index rows, double* out, Index out_stride, Prefetcher& prefetcher) {
  Pack sums[Count][4];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
    sums[j][0] = sums[j][1] = sums[j][2] = sums[j][3] = zero();
  const double* const end = a + rows;
  do {
    prefetcher.advance();
    Pack right[Count];
    BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) right[j] = load(b + j * b_stride);
    BAYESLIN_UNROLLED_FOR (int i = 0; i < 4; ++i) {
      const Pack left = load(a + i * a_stride);
      BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
        sums[j][i] = fma(left, right[j], sums[j][i]);
    }
    a += kWidth;
    b += kWidth;
  } while (a < end);
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) add_four_sums(sums[j], out + j * out_stride);
}

}  // namespace

void add_cross_products(const Block& a, const Block& b, double* out, Index out_stride,
                        Upcoming upcoming) {
  constexpr Index kResident = 12;  // columns of a that stay in the first-level cache
  const bool upper = &a == &b;
  const Index rows = a.rows();
  if (rows == 0) return;
  const Index tiles = ceil_divide(a.columns(), 4) * ceil_divide(b.columns(), 3) / (upper ? 2 : 1);
  Prefetcher prefetcher(upcoming.start ? upcoming.start : out, upcoming.bytes,
                        tiles * rows / kWidth);
  for (Index first = 0; first < a.columns(); first += kResident) {
    const Index last = std::min(first + kResident, a.columns());
    for (Index j = upper ? first : 0; j < b.columns(); j += 3) {
      const Index count = std::min<Index>(3, b.columns() - j);
      for (Index i = first; i < (upper ? std::min(last, j + count) : last); i += 4) {
        double* to = out + i + j * out_stride;
        const double *left = a.column(i), *right = b.column(j);
        if (count == 3) {
          tile<3>(left, a.stride(), right, b.stride(), rows, to, out_stride, prefetcher);
        } else if (count == 2) {
          tile<2>(left, a.stride(), right, b.stride(), rows, to, out_stride, prefetcher);
        } else {
          tile<1>(left, a.stride(), right, b.stride(), rows, to, out_stride, prefetcher);
        }
      }
    }
  }
}

}  // namespace bayeslin
