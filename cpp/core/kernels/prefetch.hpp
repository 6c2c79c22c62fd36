// Loading the next rows while the present ones are being worked on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/types.hpp"

namespace bayeslin {

inline constexpr Index kCacheLine = 64;  // bytes
inline constexpr Index kPerCacheLine = kCacheLine / sizeof(double);

// The memory that the next block will be packed from; empty if it is not one run of bytes.
struct Upcoming {
  const void* start = nullptr;
  Index bytes = 0;
};

// Walks over that memory, a little at each turn of a compute-bound loop, so that loading overlaps
// arithmetic. A prefetch never faults, wherever it points.
struct Prefetcher {
  std::uintptr_t address = 0;
  std::uintptr_t step = 0;

  Prefetcher() = default;
  Prefetcher(const void* start, Index bytes, Index turns)
      : address(reinterpret_cast<std::uintptr_t>(start)),
        step(static_cast<std::uintptr_t>(std::min(kCacheLine, ceil_divide(bytes, turns + 1)))) {}

  BAYESLIN_INLINE void advance() {
#ifdef __GNUC__
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
#else
    Eigen::internal::prefetch(reinterpret_cast<const double*>(address));
#endif
    address += step;
  }
};

inline void prefetch(Upcoming memory) {
  Prefetcher lines(memory.start, memory.bytes, 0);
  lines.step = kCacheLine;
  for (Index done = 0; memory.start && done < memory.bytes + kCacheLine - 1; done += kCacheLine)
    lines.advance();
}

}  // namespace bayeslin
