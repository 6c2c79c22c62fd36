// The weighted mean of a stream's rows, which stands in for an intercept under a flat prior.
//
// With δ a new row of weight ω less the mean before it, and W the weight so far, the scatter about
// the mean grows by δδᵀ / (1 / ω + 1 / W) (Welford, 1962). So the form takes δ as its row, with
// that variance, and never meets the intercept.
#pragma once

#include "core/moments/centre.hpp"
#include "core/stream/step.hpp"

namespace bayeslin {

// Each mean has twice the usual digits: the origin is the mean rounded to a double, and the offset
// is the rest. So the mean of a feature that has stopped moving converges to its value, where a
// plain running mean would settle on a rounding error that forgetting turns into signal. Without an
// intercept, all but the weight stays zero.
struct RunningMean {
  // A weight whose inverse is still safe. Anything lighter is zero.
  static constexpr double kLightest = 1e-290;

  double weight = 0;
  Buffer x_origin, x_offset;
  double y_origin = 0, y_offset = 0;

  RunningMean() = default;
  explicit RunningMean(Index size) : x_origin(size), x_offset(size) {}

  Index size() const { return x_origin.size(); }
  double level() const { return y_origin + y_offset; }
  Centre centre() const {
    Centre mean{x_origin.head(size()), x_offset.head(size())};
    mean.move(Vector::Zero(size()));
    return mean;
  }

  void start_at(const double* x, double y, double row_weight) {
    std::copy_n(x, size(), x_origin.data());
    x_offset.clear();
    y_origin = y;
    y_offset = 0;
    weight = row_weight;
  }

  // Writes x less the mean, returns y less its mean, and moves both means. The caller adds the
  // weight.
  template <class Shape>
  BAYESLIN_INLINE double centre_row(const double* x, double y, double row_weight, double* centred);

  // Does the same for a row of the prior, whose x is not padded.
  double centre_prior_row(const double* x, double y, double row_weight, double* centred) {
    const double share = row_weight / (weight + row_weight), delta = (y - y_origin) - y_offset;
    for (Index j = 0; j < size(); ++j) {
      centred[j] = (x[j] - x_origin[j]) - x_offset[j];
      x_offset[j] += share * centred[j];
    }
    y_offset += share * delta;
    return delta;
  }

  // Moves each origin to its mean.
  void normalise() {
    const auto normalise_one = [](double& origin, double& offset) {
      const TwoDoubles sum = exact_sum(origin, offset);
      origin = sum.high;
      offset = sum.low;
    };
    for (Index j = 0; j < size(); ++j) normalise_one(x_origin[j], x_offset[j]);
    normalise_one(y_origin, y_offset);
  }

  void fade(double decay) { weight = weight * decay < kLightest ? 0 : weight * decay; }

  bool is_intact(Index expected) const {
    return x_origin.holds(expected) && x_offset.holds(expected) && weight >= 0 &&
           std::isfinite(weight + y_origin + y_offset);
  }
  template <class Archive>
  void fields(Archive& field) {
    field("weight", weight);
    field("x_origin", x_origin);
    field("x_offset", x_offset);
    field("y_origin", y_origin);
    field("y_offset", y_offset);
  }
};

#ifdef BAYESLIN_TUNED
template <class Shape>
BAYESLIN_INLINE double RunningMean::centre_row(const double* x, double y, double row_weight,
                                               double* centred) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  double *const origin = x_origin.data(), *const offset = x_offset.data();
  const double back = -weight / (weight + row_weight);
  for (Index j = 0, end = Shape::end(size()); j < end; j += kWidth) {
    const Pack row = load<kWidth>(x + j);
    const Pack delta = subtract(subtract(row, load<kWidth>(origin + j)), load<kWidth>(offset + j));
    store(centred + j, delta);
    // The new mean is row + shift. Splitting that sum loses no more than the shift's rounding.
    const Pack shift = multiply(delta, splat<kWidth>(back)), rounded = add(row, shift);
    store(origin + j, rounded);
    store(offset + j, add(subtract(row, rounded), shift));
  }
  const double delta = (y - y_origin) - y_offset, shift = delta * back;
  y_origin = y + shift;
  y_offset = (y - y_origin) + shift;
  return delta;
}
#endif

}  // namespace bayeslin
