// Eigen aliases and the constants that every part of the core shares.
#pragma once

// Files named *.tuned.cpp are compiled for each instruction set, and the others once. Both kinds
// meet in one module, where the linker keeps one copy of each template. So there must be only one
// variant of Eigen: it is shown the baseline, whatever the compiler has been told. Wider vectors
// come from kernels/simd.hpp alone.
#if defined(__AVX2__) && (defined(__FMA__) || defined(_MSC_VER))
#include <immintrin.h>
#ifdef BAYESLIN_SIMDE
#include "core/base/emulated_avx512.hpp"
#define BAYESLIN_LANES 8
#elif defined(__AVX512DQ__)
#define BAYESLIN_LANES 8
#else
#define BAYESLIN_LANES 4
#endif
#endif
#undef __SSE3__
#undef __SSSE3__
#undef __SSE4_1__
#undef __SSE4_2__
#undef __F16C__
#undef __FMA__
#undef __AVX__
#undef __AVX2__
#undef __AVX512F__

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <vector>

#if defined(EIGEN_VECTORIZE_SSE3) || defined(EIGEN_VECTORIZE_AVX)
#error "Eigen must be the same in every file. Include this header before any of Eigen's"
#endif

#define BAYESLIN_INLINE EIGEN_ALWAYS_INLINE

namespace bayeslin {

using Index = Eigen::Index;
using Indices = std::vector<Index>;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using VectorView = Eigen::Ref<const Vector>;
using MatrixView = Eigen::Ref<const Matrix>;
using MatrixSpan = Eigen::Ref<Matrix>;
using Numbers = Eigen::Map<const Vector>;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kLogTwoPi = 1.8378770664093454835606594728112;

constexpr double square(double x) { return x * x; }
constexpr Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_divide(a, b) * b; }
// Where entry (i, j) of a packed triangle is kept, for i ≤ j.
constexpr Index packed_at(Index i, Index j) { return j * (j + 1) / 2 + i; }

template <class Container>
Index length(const Container& items) {
  return static_cast<Index>(items.size());
}

}  // namespace bayeslin
