// The precision as A = UᵀDU, with U unit upper triangular. It stays accurate however
// ill-conditioned A is. See step.hpp for the contract.
//
// A row of variance v is rotated into each row j of U in turn. With p the row's entry j by then,
// v' = v + p² / D[j], and the rotation has "cosine" v / v' and "sine" p / (D[j] v'). It needs no
// square root (Gentleman, "Least squares computations by Givens transformations without square
// roots", 1973). The last v' is the forecast's variance, so that comes free.
#pragma once

#include "core/stream/step.hpp"

namespace bayeslin {

class SquareRoot {
 public:
  static constexpr bool kUsesUpRows = true;

  SquareRoot() = default;
  // `root` is an upper-triangular R with RᵀR = A. A zero on its diagonal closes that feature.
  SquareRoot(const Matrix& root, const Vector& coef);

  const Triangle& triangle() const { return upper_; }
  Matrix root() const;
  void open(Index j, double penalty) { inverse_pivots_[j] = 1 / penalty; }

  // Divides A and b by `growth`.
  template <class Shape>
  BAYESLIN_INLINE void discount(double growth);

  // These two overwrite x. Entries of x before `first` must be zero.
  template <class Shape>
  BAYESLIN_INLINE Step absorb(double* x, double y, double variance, Index first = 0);
  Step forecast(double* x) const;

  // Writes w, and the last row's gain: the change in w for each unit of its forecast error.
  void solve(double* coef, double* gain) const {
    substitute(rotated_.data(), sines_.data(), coef, gain);
  }
  // The gain gives the last row away, and is needed only while that row is being learned.
  void erase_last_gain() { sines_.clear(); }
  void divide(double* v, double* out) const;
  Vector information() const;
  const Buffer& rough_variances() const { return inverse_pivots_; }

  // Σ penalties[j] / D[j]: how much the prior still matters, to within a modest factor.
  template <class Shape>
  BAYESLIN_INLINE double share_of(const double* penalties) const;
  // Likewise Σ penalties[j] gain[j]², for the last row.
  template <class Shape>
  BAYESLIN_INLINE double share_of_gain(const double* penalties) const;

  // Keeps the least 1 / D that each feature has had since it opened; and says whether every D is
  // still positive, and no more than `fall` times below its peak.
  template <class Shape>
  BAYESLIN_INLINE void note_pivots(double* least) const;
  template <class Shape>
  BAYESLIN_INLINE bool are_pivots_within(const double* least, double fall) const;

  bool is_intact(Index size) const;  // of that size, and finite
  template <class Archive>
  void fields(Archive& field) {
    field("upper", upper_);
    field("inverse_pivots", inverse_pivots_);
    field("rotated", rotated_);
    field("sines", sines_);
  }

 private:
  // Writes U⁻¹a and U⁻¹b. An output may be its corner_x input.
  void substitute(const double* a, const double* b, double* from_a, double* from_b) const;

  Triangle upper_;
  Buffer inverse_pivots_;  // 1 / D
  Buffer rotated_;         // U w
  Buffer sines_;           // U times the last gain
};

#ifdef BAYESLIN_TUNED
template <class Shape>
BAYESLIN_INLINE void SquareRoot::discount(double growth) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  const Pack factor = splat<kWidth>(growth);
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth)
    store(&inverse_pivots_[j], multiply(load<kWidth>(&inverse_pivots_[j]), factor));
}

template <class Shape>
BAYESLIN_INLINE double SquareRoot::share_of(const double* penalties) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  Pack total = zero<kWidth>();
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth)
    total = fma(load<kWidth>(penalties + j), load<kWidth>(inverse_pivots_.data() + j), total);
  return sum(total);
}

template <class Shape>
BAYESLIN_INLINE double SquareRoot::share_of_gain(const double* penalties) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  PackOf<kWidth> total = zero<kWidth>();
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth) {
    const PackOf<kWidth> sine = load<kWidth>(sines_.data() + j);
    total = fma(multiply(load<kWidth>(penalties + j), sine), sine, total);
  }
  return sum(total);
}

template <class Shape>
BAYESLIN_INLINE void SquareRoot::note_pivots(double* least) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth) {
    const Pack before = load<kWidth>(least + j), inverse = load<kWidth>(inverse_pivots_.data() + j);
    store(least + j, where_less(zero<kWidth>(), before, min(before, inverse), inverse));
  }
}

template <class Shape>
BAYESLIN_INLINE bool SquareRoot::are_pivots_within(const double* least, double fall) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  Pack outside = zero<kWidth>();  // a sum, so that it keeps a NaN
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth) {
    const Pack inverse = load<kWidth>(inverse_pivots_.data() + j);
    const Pack nearest =
        min(max(inverse, zero<kWidth>()), multiply(load<kWidth>(least + j), splat<kWidth>(fall)));
    outside = add(outside, abs(subtract(inverse, nearest)));
  }
  return sum(outside) == 0;
}

template <class Shape>
BAYESLIN_INLINE Step SquareRoot::absorb(double* x, double y, double variance, Index first) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  const Index panels = Shape::end(upper_.size()) / kWidth;
  double* const inverse_pivots = inverse_pivots_.data();
  double* const rotated = rotated_.data();
  double* const sines = sines_.data();
  double* u = first < kWidth ? upper_.data() : upper_.panel(first / kWidth);
  double fitted = 0, leverage = 0, before = variance;
  std::fill_n(sines, first / kWidth * kWidth, 0.0);
  for (Index b = first / kWidth; b < panels; ++b) {
    // The square on the diagonal is a chain of scalar steps. They give the rotations that the rest
    // of the panel then takes together.
    double corner_x[kWidth];
    Pack minus_pivots[kWidth], cosine_packs[kWidth], sine_packs[kWidth];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) corner_x[i] = x[b * kWidth + i];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) {
      const Index j = b * kWidth + i;
      const double pivot = corner_x[i], scaled = pivot * inverse_pivots[j], z = rotated[j];
      leverage = scalar_fma(scaled, pivot, leverage);
      const double after = variance + leverage, inverse = 1 / after;
      const double cosine = before * inverse, sine = scaled * inverse;
      before = after;
      inverse_pivots[j] *= cosine;
      sines[j] = sine;
      rotated[j] = scalar_fma(sine, y - fitted, cosine * z);
      fitted = scalar_fma(pivot, z, fitted);
      BAYESLIN_UNROLLED_FOR (int k = i + 1; k < kWidth; ++k) {
        const double entry = u[i * kWidth + k];
        u[i * kWidth + k] = scalar_fma(sine, corner_x[k], cosine * entry);
        corner_x[k] = scalar_fma(-pivot, entry, corner_x[k]);
      }
      minus_pivots[i] = splat<kWidth>(-pivot);
      cosine_packs[i] = splat<kWidth>(cosine);
      sine_packs[i] = splat<kWidth>(sine);
    }
    u += Shape::kSquare;
    for (Index c = b + 1; c < panels; ++c) {
      Pack rest = load<kWidth>(x + c * kWidth);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        const Pack entry = load<kWidth>(u);
        store(u, fma(cosine_packs[i], entry, multiply(sine_packs[i], rest)));
        rest = fma(minus_pivots[i], entry, rest);
      }
      store(x + c * kWidth, rest);
    }
  }
  return {fitted, leverage};
}
#endif

}  // namespace bayeslin
