#include "core/kernels/row_products.hpp"

#include "core/kernels/prefetch.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {

using namespace simd;

void add_row_products(const double* x, Index stride, const Matrix& r, const double* origin,
                      MatrixSpan out) {
  constexpr int kRows = 8;
  const Index width = out.rows(), count = r.cols(), out_stride = out.outerStride();
  std::vector<double> shares(kRows * count);
  for (Index i = 0; i < r.rows(); i += kRows) {
    const Index taken = std::min<Index>(kRows, r.rows() - i);
    const double* rows[kRows];
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k)
      rows[k] = x + (i + std::min<Index>(k, taken - 1)) * stride;
    for (Index c = 0; c < count; ++c) {
      for (Index k = 0; k < kRows; ++k) shares[c * kRows + k] = k < taken ? r(i + k, c) : 0;
    }
    Index j = 0;
    for (; j + kWidth <= width; j += kWidth) {
      if (j % kPerCacheLine == 0) {  // the rows after these
        Prefetcher below(rows[0] + j, 0, 0);
        below.step = static_cast<std::uintptr_t>(stride) * sizeof(double);
        below.address += kRows * below.step;
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k) below.advance();
      }
      Pack centred[kRows];
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k)
        centred[k] = subtract(load(rows[k] + j), load(origin + j));
      const double* share = shares.data();
      for (double *to = &out(j, 0), *end = to + count * out_stride; to != end;
           to += out_stride, share += kRows) {
        Pack totals[2] = {load(to), zero()};
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k)
          totals[k % 2] = fma(centred[k], splat(share[k]), totals[k % 2]);
        store(to, add(totals[0], totals[1]));
      }
    }
    for (; j < width; ++j) {
      for (Index c = 0; c < count; ++c) {
        for (Index k = 0; k < taken; ++k)
          out(j, c) += (rows[k][j] - origin[j]) * shares[c * kRows + k];
      }
    }
  }
}

void row_dots(const double* x, Index stride, Index rows, const Vector& origin, const double* coef,
              double* out) {
  constexpr Index kAhead = 4096;  // bytes
  const double* const shift = origin.data();
  const Index width = origin.size();
  for (Index i = 0; i < rows; ++i, x += stride) {
    Prefetcher ahead(x, 0, 0);
    ahead.address += kAhead;
    ahead.step = kWidth * sizeof(double);
    Pack total = zero();
    for_packs(0, width, [&](auto get, auto) BAYESLIN_INLINE_LAMBDA {
      ahead.advance();
      total = fma(subtract(get(x), get(shift)), get(coef), total);
    });
    out[i] = sum(total);
  }
}

}  // namespace bayeslin
