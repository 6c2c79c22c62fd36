// The shapes that a stream's kernels are compiled for.
#pragma once

#include "core/kernels/simd.hpp"
#include "core/kernels/triangle.hpp"

namespace bayeslin {

// Wider vectors than this lose on small triangles, where most squares touch the diagonal.
inline constexpr int kNarrowWidth = std::min(simd::kWidth, 4);
inline constexpr Index kLargestNarrow = 32;

// Calls visit(shape), with a shape that serves any size of the triangle's width.
template <class Visit>
auto with_width(Index size, Visit visit) {
  return size <= kLargestNarrow ? visit(Shape<kNarrowWidth>()) : visit(Shape<simd::kWidth>());
}
template <class Visit>
auto with_width(const Triangle& triangle, Visit visit) {
  return with_width(triangle.size(), visit);
}

// The same, with an unrolled shape if there is one.
template <class Visit>
auto with_shape(Index size, Visit visit) {
  switch (size <= kLargestNarrow ? ceil_divide(size, kNarrowWidth) : 0) {
    case 1:
      return visit(Shape<kNarrowWidth, 1>());
    case 2:
      return visit(Shape<kNarrowWidth, 2>());
    case 3:
      return visit(Shape<kNarrowWidth, 3>());
    case 4:
      return visit(Shape<kNarrowWidth, 4>());
    case 8:
      return visit(Shape<kNarrowWidth, 8>());
    default:
      return with_width(size, visit);
  }
}

}  // namespace bayeslin
