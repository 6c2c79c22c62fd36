// Arithmetic on numbers below 1e-308 takes a hundred times as long on many x86 processors.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// While an object of this class exists, this thread rounds such results to zero.
template <bool IsOn>
struct FlushSubnormals {
  FlushSubnormals() {}
};

#ifdef EIGEN_VECTORIZE_SSE2
template <>
struct FlushSubnormals<true> {
  FlushSubnormals() { _mm_setcsr(before | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(before); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

  const unsigned before = _mm_getcsr();
};
#endif

}  // namespace bayeslin
