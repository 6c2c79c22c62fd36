// The operations of simd.hpp on four lanes. simd_baseline.hpp says what each call means.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin::simd {

inline constexpr int kWidth = BAYESLIN_LANES;
inline constexpr bool kHasFma = true;

template <>
struct Lanes<4> {
  using Type = __m256d;
  static BAYESLIN_INLINE Type load(const double* from) { return _mm256_loadu_pd(from); }
  static BAYESLIN_INLINE Type splat(double a) { return _mm256_set1_pd(a); }
  static BAYESLIN_INLINE Type load_first(const double* from, Index count) {
    if (count >= 4) return load(from);
    const __m128d none = _mm_setzero_pd();
    const __m128d odd = count % 2 == 1 ? _mm_load_sd(from + count - 1) : none;
    return count >= 2 ? _mm256_set_m128d(odd, _mm_loadu_pd(from)) : _mm256_set_m128d(none, odd);
  }
};

BAYESLIN_INLINE void store_unaligned(double* to, __m256d a) { _mm256_storeu_pd(to, a); }
// A masked store is several times slower on AMD's processors, and a load that follows it must wait.
BAYESLIN_INLINE void store_first(double* to, Index count, __m256d a) {
  if (count >= 4) return store_unaligned(to, a);
  const __m128d low = _mm256_castpd256_pd128(a);
  if (count >= 2) _mm_storeu_pd(to, low);
  if (count == 1) _mm_store_sd(to, low);
  if (count == 3) _mm_store_sd(to + 2, _mm256_extractf128_pd(a, 1));
}

BAYESLIN_INLINE __m256d add(__m256d a, __m256d b) { return _mm256_add_pd(a, b); }
BAYESLIN_INLINE __m256d subtract(__m256d a, __m256d b) { return _mm256_sub_pd(a, b); }
BAYESLIN_INLINE __m256d multiply(__m256d a, __m256d b) { return _mm256_mul_pd(a, b); }
BAYESLIN_INLINE __m256d divide(__m256d a, __m256d b) { return _mm256_div_pd(a, b); }
// In this order a NaN in `a` is kept, as in std::max.
BAYESLIN_INLINE __m256d max(__m256d a, __m256d b) { return _mm256_max_pd(b, a); }
BAYESLIN_INLINE __m256d min(__m256d a, __m256d b) { return _mm256_min_pd(b, a); }
BAYESLIN_INLINE __m256d abs(__m256d a) { return _mm256_andnot_pd(_mm256_set1_pd(-0.0), a); }
BAYESLIN_INLINE __m256d fma(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }
BAYESLIN_INLINE __m256d fms(__m256d a, __m256d b, __m256d c) { return _mm256_fnmadd_pd(a, b, c); }

BAYESLIN_INLINE double sum(__m256d a) {
  const __m128d half = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
  return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
}
BAYESLIN_INLINE double largest(__m256d a) {
  const __m128d half = _mm_max_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
  return _mm_cvtsd_f64(_mm_max_sd(half, _mm_unpackhi_pd(half, half)));
}
BAYESLIN_INLINE bool any_less(__m256d a, __m256d b) {
  return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ)) != 0;
}
BAYESLIN_INLINE __m256d where_less(__m256d a, __m256d b, __m256d yes, __m256d no) {
  return _mm256_blendv_pd(no, yes, _mm256_cmp_pd(a, b, _CMP_LT_OQ));
}

BAYESLIN_INLINE void transpose(__m256d* p) {
  const __m256d even[] = {_mm256_unpacklo_pd(p[0], p[1]), _mm256_unpacklo_pd(p[2], p[3])};
  const __m256d odd[] = {_mm256_unpackhi_pd(p[0], p[1]), _mm256_unpackhi_pd(p[2], p[3])};
  p[0] = _mm256_permute2f128_pd(even[0], even[1], 0x20);
  p[1] = _mm256_permute2f128_pd(odd[0], odd[1], 0x20);
  p[2] = _mm256_permute2f128_pd(even[0], even[1], 0x31);
  p[3] = _mm256_permute2f128_pd(odd[0], odd[1], 0x31);
}

BAYESLIN_INLINE __m256d sums(const __m256d* p) {
  const __m256d low = add(_mm256_unpacklo_pd(p[0], p[1]), _mm256_unpackhi_pd(p[0], p[1]));
  const __m256d high = add(_mm256_unpacklo_pd(p[2], p[3]), _mm256_unpackhi_pd(p[2], p[3]));
  return add(_mm256_blend_pd(low, high, 0xc), _mm256_permute2f128_pd(low, high, 0x21));
}

BAYESLIN_INLINE void add_four_sums(const __m256d* packs, double* to) {
  store_unaligned(to, add(Lanes<4>::load(to), sums(packs)));
}

// This needs no shuffle across the halves of a vector, and so is faster than transposing a square.
BAYESLIN_INLINE void load_pair(const char* from, Index row_stride, __m256d* columns) {
  const auto rows_from = [&](int i) {
    const auto row = [&](int k) {
      return _mm_loadu_pd(reinterpret_cast<const double*>(from + k * row_stride));
    };
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(row(i)), row(i + 2), 1);
  };
  columns[0] = _mm256_unpacklo_pd(rows_from(0), rows_from(1));
  columns[1] = _mm256_unpackhi_pd(rows_from(0), rows_from(1));
}

}  // namespace bayeslin::simd
