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

// With covariances P and B and S = P + B, the joint covariance is P S⁻¹B, and the mean moves by
// P S⁻¹δ towards the other's. Eliminating S = L D Lᵀ from the rows [S, P, B, δ] gives both.
void Filter::write_joint_estimates(const Filter& other, double* coef, double* variances,
                                   Buffer& room) const {
  using namespace simd;
  const Index p = size();
  if (!is_plain_ || !other.is_plain_ || !is_dropped_as(other)) {
    InformationRoot both = root();
    both.absorb(other.root());
    std::copy_n(both.coef().data(), p, coef);
    std::copy_n(both.variances().data(), p, variances);
    return;
  }
  const Index width = round_up(3 * p + 1, kWidth);
  if (room.size() != (p + 1) * width) room = Buffer((p + 1) * width);
  double *const rows = room.data(), *const theirs = rows + p * width;
  plain_.write_covariance(rows + p, width);
  other.plain_.write_covariance(rows + 2 * p, width);
  plain_.solve(coef, variances);
  other.plain_.solve(theirs, variances);
  for (Index i = 0; i < p; ++i) {
    double* const row = rows + i * width;
    for (Index j = 0; j < p; ++j) row[j] = row[p + j] + row[2 * p + j];
    row[3 * p] = theirs[i] - coef[i];
    variances[i] = 0;
  }
  for (Index i = 0; i < p; ++i) {
    const double* const row = rows + i * width;
    if (!(row[i] > 0)) continue;
    const double inverse = 1 / row[i];
    for (Index k = i + 1; k < p; ++k) {
      double* const later = rows + k * width;
      const Pack factor = splat(row[k] * inverse);
      for (Index j = k / kWidth * kWidth; j < width; j += kWidth)
        store(later + j, fms(factor, load(row + j), load(later + j)));
    }
    for (Index j = 0; j < p; ++j) {
      const double share = row[p + j] * inverse;
      coef[j] += share * row[3 * p];
      variances[j] += share * row[2 * p + j];
    }
  }
  unbound_undetermined(variances);
}

}  // namespace bayeslin
