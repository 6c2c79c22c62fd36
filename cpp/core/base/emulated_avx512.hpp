// AVX-512 in portable code, so that its kernels can be tested on a processor without it.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.8 touches the memory of lanes that are masked off, which the processor does not.
#undef _mm512_maskz_loadu_pd
#undef _mm512_mask_storeu_pd
#define _mm512_maskz_loadu_pd bayeslin::load_masked
#define _mm512_mask_storeu_pd bayeslin::store_masked

namespace bayeslin {

inline simde__m512d load_masked(unsigned mask, const double* from) {
  double lanes[8];
  for (int i = 0; i < 8; ++i) lanes[i] = mask >> i & 1 ? from[i] : 0;
  return simde_mm512_loadu_pd(lanes);
}

inline void store_masked(double* to, unsigned mask, simde__m512d pack) {
  double lanes[8];
  simde_mm512_storeu_pd(lanes, pack);
  for (int i = 0; i < 8; ++i) {
    if (mask >> i & 1) to[i] = lanes[i];
  }
}

}  // namespace bayeslin
