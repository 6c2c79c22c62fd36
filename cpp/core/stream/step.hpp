// What the two forms of a stream's state, SquareRoot and ShermanMorrison, have in common.
//
// Each holds the solution w of A w = b, and takes rows: A += xxᵀ / v and b += x y / v, where v is
// the row's variance. A negative v takes a row back out. A feature may be closed: its coefficient
// is fixed and it has no variance, until `open` gives it a prior. Vectors are Buffers, or pointers
// padded with zeros as those are.
//
// `divide` writes A⁻¹v, and uses up v. `information` is the diagonal of A, and `rough_variances`
// that of A⁻¹, near enough to tell when a prior still holds some direction.
//
// Here and in the other parts of a stream, a member that takes a Shape is a kernel of the row loop.
// It is defined below its class, where only *.tuned.cpp files see it.
#pragma once

#include "core/kernels/triangle.hpp"

#ifdef BAYESLIN_TUNED
#include "core/kernels/simd.hpp"
#endif

namespace bayeslin {

// From before the row: xᵀw and xᵀA⁻¹x.
struct Step {
  double fitted, leverage;
};

}  // namespace bayeslin
