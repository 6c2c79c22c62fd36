// The operations of simd.hpp on eight lanes, beside the four of AVX2. simd_baseline.hpp says what
// each call means.
#pragma once

#include "core/kernels/simd_avx2.hpp"

namespace bayeslin::simd {

BAYESLIN_INLINE __mmask8 first_of_eight(Index count) {
  return static_cast<__mmask8>((1u << count) - 1);
}

template <>
struct Lanes<8> {
  using Type = __m512d;
  static BAYESLIN_INLINE Type load(const double* from) { return _mm512_loadu_pd(from); }
  static BAYESLIN_INLINE Type splat(double a) { return _mm512_set1_pd(a); }
  static BAYESLIN_INLINE Type load_first(const double* from, Index count) {
    return _mm512_maskz_loadu_pd(first_of_eight(count), from);
  }
};

BAYESLIN_INLINE void store_unaligned(double* to, __m512d a) { _mm512_storeu_pd(to, a); }
BAYESLIN_INLINE void store_first(double* to, Index count, __m512d a) {
  _mm512_mask_storeu_pd(to, first_of_eight(count), a);
}

BAYESLIN_INLINE __m256d low_half(__m512d a) { return _mm512_castpd512_pd256(a); }
BAYESLIN_INLINE __m256d high_half(__m512d a) { return _mm512_extractf64x4_pd(a, 1); }

BAYESLIN_INLINE __m512d add(__m512d a, __m512d b) { return _mm512_add_pd(a, b); }
BAYESLIN_INLINE __m512d subtract(__m512d a, __m512d b) { return _mm512_sub_pd(a, b); }
BAYESLIN_INLINE __m512d multiply(__m512d a, __m512d b) { return _mm512_mul_pd(a, b); }
BAYESLIN_INLINE __m512d divide(__m512d a, __m512d b) { return _mm512_div_pd(a, b); }
BAYESLIN_INLINE __m512d max(__m512d a, __m512d b) { return _mm512_max_pd(b, a); }
BAYESLIN_INLINE __m512d min(__m512d a, __m512d b) { return _mm512_min_pd(b, a); }
BAYESLIN_INLINE __m512d abs(__m512d a) { return _mm512_abs_pd(a); }
BAYESLIN_INLINE __m512d fma(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }
BAYESLIN_INLINE __m512d fms(__m512d a, __m512d b, __m512d c) { return _mm512_fnmadd_pd(a, b, c); }

BAYESLIN_INLINE double sum(__m512d a) { return sum(add(low_half(a), high_half(a))); }
BAYESLIN_INLINE double largest(__m512d a) { return largest(max(low_half(a), high_half(a))); }
BAYESLIN_INLINE bool any_less(__m512d a, __m512d b) {
  return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ) != 0;
}
BAYESLIN_INLINE __m512d where_less(__m512d a, __m512d b, __m512d yes, __m512d no) {
  return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), no, yes);
}

// These return the first and third quarters of a and then of b, and likewise the second and fourth.
BAYESLIN_INLINE __m512d even_quarters(__m512d a, __m512d b) {
  return _mm512_shuffle_f64x2(a, b, 0x88);
}
BAYESLIN_INLINE __m512d odd_quarters(__m512d a, __m512d b) {
  return _mm512_shuffle_f64x2(a, b, 0xdd);
}

BAYESLIN_INLINE void transpose(__m512d* p) {
  __m512d pairs[2][4];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < 4; ++i) {
    pairs[0][i] = _mm512_unpacklo_pd(p[2 * i], p[2 * i + 1]);
    pairs[1][i] = _mm512_unpackhi_pd(p[2 * i], p[2 * i + 1]);
  }
  BAYESLIN_UNROLLED_FOR (int j = 0; j < 2; ++j) {
    const __m512d* const q = pairs[j];
    const __m512d even[] = {even_quarters(q[0], q[1]), even_quarters(q[2], q[3])};
    const __m512d odd[] = {odd_quarters(q[0], q[1]), odd_quarters(q[2], q[3])};
    p[j] = even_quarters(even[0], even[1]);
    p[j + 2] = even_quarters(odd[0], odd[1]);
    p[j + 4] = odd_quarters(even[0], even[1]);
    p[j + 6] = odd_quarters(odd[0], odd[1]);
  }
}

// Quarters 0 and 1 are two parts of the sums of p[0] and p[1], and 2 and 3 of those of the others.
BAYESLIN_INLINE __m512d half_sums(const __m512d* p) {
  const __m512d low = add(_mm512_unpacklo_pd(p[0], p[1]), _mm512_unpackhi_pd(p[0], p[1]));
  const __m512d high = add(_mm512_unpacklo_pd(p[2], p[3]), _mm512_unpackhi_pd(p[2], p[3]));
  return add(even_quarters(low, high), odd_quarters(low, high));
}

BAYESLIN_INLINE __m512d sums(const __m512d* p) {
  const __m512d low = half_sums(p), high = half_sums(p + 4);
  return add(even_quarters(low, high), odd_quarters(low, high));
}

BAYESLIN_INLINE void add_four_sums(const __m512d* packs, double* to) {
  const __m512d parts = half_sums(packs), paired = _mm512_shuffle_f64x2(parts, parts, 0xd8);
  store_unaligned(to, add(Lanes<4>::load(to), add(low_half(paired), high_half(paired))));
}

BAYESLIN_INLINE void load_pair(const char* from, Index row_stride, __m512d* columns) {
  const auto rows_from = [&](int i) {
    const auto row = [&](int k) {
      return _mm_loadu_pd(reinterpret_cast<const double*>(from + (i + k) * row_stride));
    };
    __m512d rows = _mm512_broadcast_f64x2(row(0));
    rows = _mm512_mask_broadcast_f64x2(rows, 0x0c, row(2));
    rows = _mm512_mask_broadcast_f64x2(rows, 0x30, row(4));
    return _mm512_mask_broadcast_f64x2(rows, 0xc0, row(6));
  };
  columns[0] = _mm512_unpacklo_pd(rows_from(0), rows_from(1));
  columns[1] = _mm512_unpackhi_pd(rows_from(0), rows_from(1));
}

}  // namespace bayeslin::simd
