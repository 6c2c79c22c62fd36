#include "core/stream/drift/filter.hpp"

#include "core/stream/shapes.hpp"

namespace bayeslin {

template <class Shape>
EIGEN_DONT_INLINE Step Filter::take_in_shape(const double* x, double y, double precision,
                                             double elapsed, bool forecasts) {
  if (!holds_covariance_ ||
      !covariance_.is_within<Shape>(kRiskToStay, x, precision, diagonal_steps_.data(), elapsed) ||
      (precision > 0 && !dropped_.empty() && !is_spanned(x)))
    return take_in_root(x, y, precision, elapsed);
  if (elapsed > 0)
    covariance_.diffuse<Shape>(diagonal_steps_.data(), shared_steps_, steps_.data(), elapsed);
  if (precision == 0) return forecasts ? forecast(x, 0, nullptr) : Step{};
  return covariance_.absorb<Shape>(x, y, precision == 1 ? 1 : 1 / precision);
}

void Filter::take(const double* x, double y, double precision, double elapsed) {
  with_shape(size(),
             [&](auto shape) { take_in_shape<decltype(shape)>(x, y, precision, elapsed, false); });
}

void Filter::run(const Observations& rows, Index first, Index count, Step* out) {
  with_shape(size(), [&](auto shape) {
    for (Index i = 0; i < count; ++i) {
      const Observations::About& row = rows[first + i];
      const Step step = take_in_shape<decltype(shape)>(rows.x(first + i), row.y, row.precision,
                                                       row.elapsed, out != nullptr);
      if (out) out[i] = step;
    }
  });
}

}  // namespace bayeslin
