// The widest vector of doubles that this build has. The only file that touches Eigen's packets.
#pragma once

#include "../types.hpp"

#define BAYESLIN_INLINE EIGEN_ALWAYS_INLINE

// A short loop of fixed length. Unless GCC unrolls it early, its arrays stay out of registers.
#ifdef __GNUC__
#define BAYESLIN_UNROLLED_FOR _Pragma("GCC unroll 16") for
#define BAYESLIN_INLINE_LAMBDA __attribute__((always_inline))
#else
#define BAYESLIN_UNROLLED_FOR for
#define BAYESLIN_INLINE_LAMBDA
#endif

namespace bayeslin::simd {

namespace packet = Eigen::internal;
using Pack = packet::packet_traits<double>::type;
inline constexpr int kWidth = packet::packet_traits<double>::size;

#if defined(EIGEN_VECTORIZE_FMA) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

BAYESLIN_INLINE Pack load(const double* from) { return packet::ploadu<Pack>(from); }
// For a value that is used twice, which GCC would otherwise read from memory twice.
BAYESLIN_INLINE Pack load_once(const double* from) {
  Pack a = load(from);
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX)
  __asm__("" : "+v"(a));
#endif
  return a;
}
// For a running sum in an unrolled loop, which GCC would otherwise put off until the loop has
// ended, with all its terms spilt to the stack.
BAYESLIN_INLINE Pack now(Pack a) {
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX)
  __asm__ volatile("" : "+v"(a));
#endif
  return a;
}
BAYESLIN_INLINE void store(double* to, Pack a) {
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_SSE2)
  // The intrinsic may alias anything, so every pointer would be read again after it.
  typedef double Doubles __attribute__((vector_size(sizeof(Pack)), aligned(8)));
  *reinterpret_cast<Doubles*>(to) = a;
#else
  packet::pstoreu(to, a);
#endif
}
BAYESLIN_INLINE Pack splat(double a) { return packet::pset1<Pack>(a); }
BAYESLIN_INLINE Pack zero() { return splat(0.0); }
BAYESLIN_INLINE Pack add(Pack a, Pack b) { return packet::padd(a, b); }
BAYESLIN_INLINE Pack subtract(Pack a, Pack b) { return packet::psub(a, b); }
BAYESLIN_INLINE Pack multiply(Pack a, Pack b) { return packet::pmul(a, b); }
BAYESLIN_INLINE Pack max(Pack a, Pack b) { return packet::pmax(a, b); }
BAYESLIN_INLINE Pack min(Pack a, Pack b) { return packet::pmin(a, b); }
BAYESLIN_INLINE Pack abs(Pack a) { return packet::pabs(a); }
BAYESLIN_INLINE double sum(Pack a) { return packet::predux(a); }
BAYESLIN_INLINE double largest(Pack a) { return packet::predux_max(a); }

BAYESLIN_INLINE bool any_less(Pack a, Pack b) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
  return _mm256_movemask_pd(packet::pcmp_lt(a, b)) != 0;
#else
  return largest(subtract(b, a)) > 0;
#endif
}

// `yes` in the lanes where a < b, and `no` in the others.
BAYESLIN_INLINE Pack where_less(Pack a, Pack b, Pack yes, Pack no) {
  return packet::pselect(packet::pcmp_lt(a, b), yes, no);
}

// a b + c, in one rounding where the processor can.
BAYESLIN_INLINE Pack fma(Pack a, Pack b, Pack c) { return packet::pmadd(a, b, c); }
// c - a b, likewise.
BAYESLIN_INLINE Pack fms(Pack a, Pack b, Pack c) {
#if defined(EIGEN_VECTORIZE_FMA) && defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
  return _mm256_fnmadd_pd(a, b, c);
#else
  return fma(packet::pnegate(a), b, c);
#endif
}
BAYESLIN_INLINE double scalar_fma(double a, double b, double c) {
  return kHasFma ? std::fma(a, b, c) : a * b + c;
}

// kWidth packs, seen as a square matrix.
struct Square {
  packet::PacketBlock<Pack, kWidth> block;

  BAYESLIN_INLINE Pack& operator[](int i) { return block.packet[i]; }
  BAYESLIN_INLINE void transpose() {
    if constexpr (kWidth > 1) packet::ptranspose(block);
  }
  // Lane i is the sum of pack i.
  BAYESLIN_INLINE Pack sums() {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
    const Pack* p = block.packet;
    const Pack low = add(_mm256_unpacklo_pd(p[0], p[1]), _mm256_unpackhi_pd(p[0], p[1]));
    const Pack high = add(_mm256_unpacklo_pd(p[2], p[3]), _mm256_unpackhi_pd(p[2], p[3]));
    return add(_mm256_blend_pd(low, high, 0xc), _mm256_permute2f128_pd(low, high, 0x21));
#else
    transpose();
    Pack total = block.packet[0];
    BAYESLIN_UNROLLED_FOR (int i = 1; i < kWidth; ++i) total = add(total, block.packet[i]);
    return total;
#endif
  }
};

// Two adjacent columns of kWidth rows of doubles. AVX reads them with no shuffle across its halves,
// and so faster than it transposes a square.
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
inline constexpr bool kLoadsPairs = true;
BAYESLIN_INLINE void load_pair(const char* from, Index row_stride, Pack* columns) {
  const auto rows_from = [&](int i) {
    const auto row = [&](int k) {
      return _mm_loadu_pd(reinterpret_cast<const double*>(from + k * row_stride));
    };
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(row(i)), row(i + 2), 1);
  };
  columns[0] = _mm256_unpacklo_pd(rows_from(0), rows_from(1));
  columns[1] = _mm256_unpackhi_pd(rows_from(0), rows_from(1));
}
#else
inline constexpr bool kLoadsPairs = false;
void load_pair(const char* from, Index row_stride, Pack* columns);
#endif

// to[i] += the sum of packs[i], for four packs.
BAYESLIN_INLINE void add_four_sums(const Pack* packs, double* to) {
  if constexpr (kWidth <= 4) {
    BAYESLIN_UNROLLED_FOR (int first = 0; first < 4; first += kWidth) {
      Square square;
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) square[i] = packs[first + i];
      store(to + first, add(load(to + first), square.sums()));
    }
  } else {
    BAYESLIN_UNROLLED_FOR (int i = 0; i < 4; ++i) to[i] += sum(packs[i]);
  }
}

// Walks over the memory that the next block will read, a little at each turn of a compute-bound
// loop, so that loading overlaps arithmetic. A prefetch never faults, wherever it points.
struct Prefetcher {
  std::uintptr_t address = 0;
  std::uintptr_t step = 0;

  Prefetcher() = default;
  Prefetcher(const void* start, Index bytes, Index turns)
      : address(reinterpret_cast<std::uintptr_t>(start)),
        step(static_cast<std::uintptr_t>(std::min<Index>(64, ceil_divide(bytes, turns + 1)))) {}

  BAYESLIN_INLINE void advance() {
#ifdef __GNUC__
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
#else
    packet::prefetch(reinterpret_cast<const double*>(address));
#endif
    address += step;
  }
};

}  // namespace bayeslin::simd
