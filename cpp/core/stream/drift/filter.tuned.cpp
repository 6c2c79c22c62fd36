#include "core/stream/drift/filter.hpp"

#include "core/stream/shapes.hpp"

namespace bayeslin {

template <class Shape>
EIGEN_DONT_INLINE Step Filter::take_in_shape(const double* x, double y, double precision,
                                             double elapsed) {
  if (!is_plain_ ||
      !plain_.is_within<Shape>(kRiskToStay, x, precision, own_steps_.data(), elapsed) ||
      (precision > 0 && !dropped_.empty() && !is_spanned(x)))
    return take_in_root(x, y, precision, elapsed);
  if (elapsed > 0) plain_.diffuse<Shape>(own_steps_.data(), shared_steps_, steps_.data(), elapsed);
  if (precision == 0) return forecast(x, 0, nullptr);
  return plain_.absorb<Shape>(x, y, precision == 1 ? 1 : 1 / precision);
}

Step Filter::take(const double* x, double y, double precision, double elapsed) {
  return with_shape(
      size(), [&](auto shape) { return take_in_shape<decltype(shape)>(x, y, precision, elapsed); });
}

void Filter::pass(const double* x, double elapsed) {
  with_shape(size(), [&](auto shape) {
    using Shape = decltype(shape);
    if (!is_plain_ || !plain_.is_within<Shape>(kRiskToStay, x, 0, own_steps_.data(), elapsed)) {
      take_in_root(x, 0, 0, elapsed);
    } else if (elapsed > 0) {
      plain_.diffuse<Shape>(own_steps_.data(), shared_steps_, steps_.data(), elapsed);
    }
  });
}

void Filter::run(const Observations& rows, Index first, Index count, Step* out) {
  with_shape(size(), [&](auto shape) {
    for (Index i = 0; i < count; ++i) {
      const Observations::About& row = rows[first + i];
      const Step step =
          take_in_shape<decltype(shape)>(rows.x(first + i), row.y, row.precision, row.elapsed);
      if (out) out[i] = step;
    }
  });
}

}  // namespace bayeslin
