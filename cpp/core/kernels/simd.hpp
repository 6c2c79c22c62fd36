// Vectors of doubles, for files named *.tuned.cpp. The only file that touches intrinsics.
//
// A Pack is the widest vector that the instruction set has. Code for small sizes can ask for a
// narrower one by its number of lanes. Eigen's packets serve as the baseline on every processor.
#pragma once

#include "core/base/types.hpp"

#ifndef BAYESLIN_TUNED
#error "only a file named *.tuned.cpp may use vectors"
#endif

// A short loop of fixed length. Unless GCC unrolls it early, its arrays stay out of registers.
#ifdef __GNUC__
#define BAYESLIN_UNROLLED_FOR _Pragma("GCC unroll 32") for
#define BAYESLIN_INLINE_LAMBDA __attribute__((always_inline))
#else
#define BAYESLIN_UNROLLED_FOR for
#define BAYESLIN_INLINE_LAMBDA
#endif

namespace bayeslin::simd {

// Each specialisation has the pack's Type, and makes one: load(from), splat(value), and
// load_first(from, count), which fills the other lanes with zeros and does not read their memory.
template <int Width>
struct Lanes;

}  // namespace bayeslin::simd

#if !defined(BAYESLIN_LANES)
#include "core/kernels/simd_baseline.hpp"
#elif BAYESLIN_LANES == 4
#include "core/kernels/simd_avx2.hpp"
#else
#include "core/kernels/simd_avx512.hpp"
#endif

namespace bayeslin::simd {

template <int Width>
using PackOf = typename Lanes<Width>::Type;
using Pack = PackOf<kWidth>;

// AVX-512 has twice the registers of AVX2, and so takes tiles twice the size.
inline constexpr int kRegisters = kWidth == 8 ? 32 : 16;

template <int Width = kWidth>
BAYESLIN_INLINE PackOf<Width> load(const double* from) {
  return Lanes<Width>::load(from);
}
template <int Width = kWidth>
BAYESLIN_INLINE PackOf<Width> splat(double a) {
  return Lanes<Width>::splat(a);
}
template <int Width = kWidth>
BAYESLIN_INLINE PackOf<Width> zero() {
  return splat<Width>(0.0);
}
BAYESLIN_INLINE Pack load_first(const double* from, Index count) {
  return Lanes<kWidth>::load_first(from, count);
}

// Loads a value that is used twice. GCC would otherwise read it from memory twice.
template <int Width = kWidth>
BAYESLIN_INLINE PackOf<Width> load_once(const double* from) {
  PackOf<Width> a = load<Width>(from);
#if defined(__GNUC__) && defined(BAYESLIN_LANES) && !defined(BAYESLIN_SIMDE)
  __asm__("" : "+v"(a));
#endif
  return a;
}

// Use this on a running sum in an unrolled loop. GCC would otherwise put off the additions until
// the loop has ended, and spill all the terms to the stack.
template <class P>
BAYESLIN_INLINE P now(P a) {
#if defined(__GNUC__) && defined(BAYESLIN_LANES) && !defined(BAYESLIN_SIMDE)
  __asm__ volatile("" : "+v"(a));
#endif
  return a;
}

template <class P>
BAYESLIN_INLINE void store(double* to, P a) {
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_SSE2)
  // The intrinsic may alias anything, so every pointer would be read again after it.
  typedef double Doubles __attribute__((vector_size(sizeof(P)), aligned(8)));
  *reinterpret_cast<Doubles*>(to) = a;
#else
  store_unaligned(to, a);
#endif
}

BAYESLIN_INLINE double scalar_fma(double a, double b, double c) {
  return kHasFma ? std::fma(a, b, c) : a * b + c;
}

// Calls visit(width), with a constant in its place if a row fits in a cache line. A loop over so
// few numbers would cost more than the work on them.
template <class Visit>
BAYESLIN_INLINE void with_row_width(Index width, Visit visit) {
  switch (width) {
    case 1:
      return visit(std::integral_constant<Index, 1>());
    case 2:
      return visit(std::integral_constant<Index, 2>());
    case 3:
      return visit(std::integral_constant<Index, 3>());
    case 4:
      return visit(std::integral_constant<Index, 4>());
    case 5:
      return visit(std::integral_constant<Index, 5>());
    case 6:
      return visit(std::integral_constant<Index, 6>());
    case 7:
      return visit(std::integral_constant<Index, 7>());
    case 8:
      return visit(std::integral_constant<Index, 8>());
    default:
      return visit(width);
  }
}

// Calls visit(get, put) for each pack of the entries from `first` to `count`. get(array) and
// put(array, pack) read and write that pack of an array, and never go past its end.
template <class Visit>
BAYESLIN_INLINE void for_packs(Index first, Index count, Visit visit) {
  Index i = first;
  for (; i + kWidth <= count; i += kWidth) {
    visit([i](const double* from) BAYESLIN_INLINE_LAMBDA { return load(from + i); },
          [i](double* to, Pack a) BAYESLIN_INLINE_LAMBDA { store(to + i, a); });
  }
  if (i == count) return;
  visit([=](const double* from) BAYESLIN_INLINE_LAMBDA { return load_first(from + i, count - i); },
        [=](double* to, Pack a) BAYESLIN_INLINE_LAMBDA { store_first(to + i, count - i, a); });
}

}  // namespace bayeslin::simd
