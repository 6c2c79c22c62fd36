// The operations of simd.hpp on Eigen's packets: SSE2, NEON, or plain doubles. It also states what
// each call means.
#pragma once

#include <cstring>

#include "core/base/types.hpp"

namespace bayeslin::simd {

namespace packet = Eigen::internal;
using Packet = packet::packet_traits<double>::type;
inline constexpr int kWidth = packet::packet_traits<double>::size;

#ifdef __aarch64__
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

template <>
struct Lanes<kWidth> {
  using Type = Packet;
  static BAYESLIN_INLINE Type load(const double* from) { return packet::ploadu<Type>(from); }
  static BAYESLIN_INLINE Type splat(double a) { return packet::pset1<Type>(a); }
  static BAYESLIN_INLINE Type load_first(const double* from, Index count) {
    double values[kWidth];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) values[i] = i < count ? from[i] : 0;
    return load(values);
  }
};

BAYESLIN_INLINE void store_unaligned(double* to, Packet a) { packet::pstoreu(to, a); }
BAYESLIN_INLINE void store_first(double* to, Index count, Packet a) {
  double values[kWidth];
  store_unaligned(values, a);
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) {
    if (i < count) to[i] = values[i];
  }
}

BAYESLIN_INLINE Packet add(Packet a, Packet b) { return packet::padd(a, b); }
BAYESLIN_INLINE Packet subtract(Packet a, Packet b) { return packet::psub(a, b); }
BAYESLIN_INLINE Packet multiply(Packet a, Packet b) { return packet::pmul(a, b); }
BAYESLIN_INLINE Packet divide(Packet a, Packet b) { return packet::pdiv(a, b); }
BAYESLIN_INLINE Packet max(Packet a, Packet b) { return packet::pmax(a, b); }
BAYESLIN_INLINE Packet min(Packet a, Packet b) { return packet::pmin(a, b); }
BAYESLIN_INLINE Packet abs(Packet a) { return packet::pabs(a); }

// These return a b + c and c - a b, with one rounding where the processor can.
BAYESLIN_INLINE Packet fma(Packet a, Packet b, Packet c) { return packet::pmadd(a, b, c); }
BAYESLIN_INLINE Packet fms(Packet a, Packet b, Packet c) { return fma(packet::pnegate(a), b, c); }

// These reduce the lanes to one number.
BAYESLIN_INLINE double sum(Packet a) { return packet::predux(a); }
BAYESLIN_INLINE double largest(Packet a) { return packet::predux_max(a); }
BAYESLIN_INLINE bool any_less(Packet a, Packet b) { return largest(subtract(b, a)) > 0; }

// Returns `yes` in the lanes where a < b, and `no` in the others.
BAYESLIN_INLINE Packet where_less(Packet a, Packet b, Packet yes, Packet no) {
  return packet::pselect(packet::pcmp_lt(a, b), yes, no);
}

// Transposes a square matrix, which is given as one pack for each row.
BAYESLIN_INLINE void transpose(Packet* square) {
  packet::PacketBlock<Packet, kWidth> block;
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) block.packet[i] = square[i];
  packet::ptranspose(block);
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) square[i] = block.packet[i];
}

// Returns a pack whose lane i is the sum of pack i of the square.
BAYESLIN_INLINE Packet sums(const Packet* square) {
  Packet columns[kWidth];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) columns[i] = square[i];
  transpose(columns);
  BAYESLIN_UNROLLED_FOR (int i = 1; i < kWidth; ++i) columns[0] = add(columns[0], columns[i]);
  return columns[0];
}

// to[i] += the sum of packs[i], for four packs.
BAYESLIN_INLINE void add_four_sums(const Packet* packs, double* to) {
  BAYESLIN_UNROLLED_FOR (int i = 0; i < 4; i += kWidth)
    store_unaligned(to + i, add(Lanes<kWidth>::load(to + i), sums(packs + i)));
}

// Loads two adjacent columns from as many rows as a pack has lanes. The rows are `row_stride` bytes
// apart.
BAYESLIN_INLINE void load_pair(const char* from, Index row_stride, Packet* columns) {
  double values[2][kWidth];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) {
    BAYESLIN_UNROLLED_FOR (int j = 0; j < 2; ++j)
      std::memcpy(&values[j][i], from + i * row_stride + j * Index{sizeof(double)}, sizeof(double));
  }
  BAYESLIN_UNROLLED_FOR (int j = 0; j < 2; ++j) columns[j] = Lanes<kWidth>::load(values[j]);
}

}  // namespace bayeslin::simd
