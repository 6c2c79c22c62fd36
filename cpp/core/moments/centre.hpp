// A mean, to twice the usual digits.
#pragma once

#include "core/base/errors.hpp"
#include "core/kernels/double_double.hpp"

namespace bayeslin {

// The mean is origin + offset. Rows are centred by subtracting the origin, which is exact when they
// are near it, and the offset is folded into whatever follows. So a timestamp loses nothing.
struct Centre {
  Vector origin, offset;

  static Centre zero(Index size) { return {Vector::Zero(size), Vector::Zero(size)}; }

  Index size() const { return origin.size(); }
  bool is_intact(Index expected) const {
    return origin.size() == expected && offset.size() == expected && origin.allFinite() &&
           offset.allFinite();
  }
  Centre segment(Index first, Index count) const {
    return {origin.segment(first, count), offset.segment(first, count)};
  }
  Vector operator-(const Centre& other) const {
    return (origin - other.origin) + (offset - other.offset);
  }

  // Moves by `step`, and leaves the origin as the nearest double.
  void move(const Vector& step) {
    for (Index j = 0; j < size(); ++j) {
      const TwoDoubles moved = TwoDoubles{origin[j], offset[j]} + TwoDoubles{step[j], 0};
      origin[j] = moved.high;
      offset[j] = moved.low;
    }
  }

  template <class Archive>
  void fields(Archive& field) {
    field("origin", origin);
    field("offset", offset);
  }
};

// Returns y_mean - meanᵀcoef, accurately even if the terms nearly cancel.
inline double intercept_through(const Centre& mean, TwoDoubles y_mean, const VectorView& coef) {
  for (Index j = 0; j < coef.size(); ++j) {
    add_product(y_mean.high, y_mean.low, -coef[j], mean.origin[j], mean.offset[j]);
  }
  // Splitting a huge factor for an exact product can overflow where the product does not.
  const double intercept = y_mean.high + (std::isfinite(y_mean.low) ? y_mean.low : 0);
  if (!std::isfinite(intercept)) refuse("the intercept overflows. Rescale the data");
  return intercept;
}

}  // namespace bayeslin
