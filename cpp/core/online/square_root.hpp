// The precision as A = UᵀDU, with U unit upper triangular, updated by Gentleman's square-root-free
// rotations. It stays accurate however ill-conditioned A is. See step.hpp for the contract.
#pragma once

#include "step.hpp"

namespace bayeslin {

class SquareRoot {
 public:
  SquareRoot() = default;
  // From an upper-triangular R with RᵀR = A. A zero on its diagonal closes that feature.
  SquareRoot(const Matrix& root, const Vector& coef);

  Matrix root() const;
  const Buffer& inverse_pivots() const { return inverse_pivots_; }
  void open(Index j, double penalty) { inverse_pivots_[j] = 1 / penalty; }
  bool has_lost_accuracy() const { return false; }

  // A and b shrink by 1 / growth.
  template <int Panels>
  BAYESLIN_INLINE void discount(double growth) {
    for (Index j = 0; j < upper_.panels<Panels>() * kWidth; j += kWidth) {
      simd::store(&inverse_pivots_[j],
                  simd::multiply(simd::load(&inverse_pivots_[j]), simd::splat(growth)));
    }
  }

  // Uses up x. Entries of x before `first` must be zero.
  template <int Panels>
  BAYESLIN_INLINE Step absorb(double* x, double y, double variance, Index first = 0);
  Step forecast(double* x) const;

  // Writes w, and the last row's gain: the change in w for each unit of its forecast error.
  void solve(double* coef, double* gain) const;

  // Σ penalties[j] / D[j]: how much the prior still matters, to within a modest factor.
  template <int Panels>
  BAYESLIN_INLINE double share_of(const double* penalties) const {
    simd::Pack total = simd::zero();
    for (Index j = 0; j < upper_.panels<Panels>() * kWidth; j += kWidth) {
      total = simd::fma(simd::load(penalties + j), simd::load(inverse_pivots_.data() + j), total);
    }
    return simd::sum(total);
  }

  bool is_intact(Index size) const;  // of that size, and finite
  template <class Archive>
  void fields(Archive& field) {
    field("upper", upper_);
    field("inverse_pivots", inverse_pivots_);
    field("rotated", rotated_);
    field("sines", sines_);
  }

 private:
  static constexpr int kWidth = simd::kWidth;

  Triangle upper_;
  Buffer inverse_pivots_;  // 1 / D
  Buffer rotated_;         // U w
  Buffer sines_;           // U times the last gain
};

template <int Panels>
BAYESLIN_INLINE Step SquareRoot::absorb(double* x, double y, double variance, Index first) {
  using namespace simd;
  const Index panels = upper_.panels<Panels>();
  double* const inverse_pivots = inverse_pivots_.data();
  double* const rotated = rotated_.data();
  double* const sines = sines_.data();
  double* u = upper_.panel(first / kWidth);
  double fitted = 0, leverage = 0, before = variance;
  for (Index b = first / kWidth; b < panels; ++b) {
    // The square on the diagonal is a chain of scalar steps. They give the rotations that the rest
    // of the panel then takes together.
    double own[kWidth];
    Pack minus_pivots[kWidth], cosine_packs[kWidth], sine_packs[kWidth];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) own[i] = x[b * kWidth + i];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i) {
      const Index j = b * kWidth + i;
      const double pivot = own[i], scaled = pivot * inverse_pivots[j], z = rotated[j];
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
        u[i * kWidth + k] = scalar_fma(sine, own[k], cosine * entry);
        own[k] = scalar_fma(-pivot, entry, own[k]);
      }
      minus_pivots[i] = splat(-pivot);
      cosine_packs[i] = splat(cosine);
      sine_packs[i] = splat(sine);
    }
    u += Triangle::kSquare;
    for (Index c = b + 1; c < panels; ++c) {
      Pack rest = load(x + c * kWidth);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        const Pack entry = load(u);
        store(u, fma(cosine_packs[i], entry, multiply(sine_packs[i], rest)));
        rest = fma(minus_pivots[i], entry, rest);
      }
      store(x + c * kWidth, rest);
    }
  }
  return {fitted, leverage};
}

}  // namespace bayeslin
