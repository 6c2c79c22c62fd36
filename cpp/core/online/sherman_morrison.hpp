// The covariance P = A⁻¹, updated by P -= kkᵀ / (v + xᵀk) with k = Px. It is the fastest form, and
// loses about as many digits as A's condition number has. See step.hpp for the contract.
#pragma once

#include "step.hpp"

namespace bayeslin {

// One triangle is stored, so P is symmetric by construction. Off the diagonal, each row's update
// waits for the next row, whose sweep applies it on the way to computing k.
class ShermanMorrison {
 public:
  ShermanMorrison() = default;
  ShermanMorrison(const Matrix& root, const Vector& coef);

  Matrix root() const;
  void open(Index j, double penalty);

  // Whether rounding may have reached the sixth digit or so, now or at any time before.
  bool has_lost_accuracy() const { return risk_ > 5e11; }

  template <int Panels>
  BAYESLIN_INLINE void discount(double growth) {
    inflation_ *= growth;
    if (inflation_ > 1e4) deflate();
  }

  template <int Panels>
  BAYESLIN_INLINE Step absorb(double* x, double y, double variance, Index first = 0);
  Step forecast(double* x) const;
  void solve(double* coef, double* gain) const;

  template <int Panels>
  double share_of(const double*) const {
    return 1;  // solving costs O(d), so there is nothing to save
  }

  void validate(Index size);
  template <class Archive>
  void fields(Archive& field) {
    field("upper", upper_);
    field("diagonal", diagonal_);
    field("last_k", last_k_);
    field("last_gain", last_gain_);
    field("coef", coef_);
    field("information", information_);
    field("inflation", inflation_);
    field("risk", risk_);
  }

 private:
  static constexpr int kWidth = simd::kWidth;

  template <int Panels>
  BAYESLIN_INLINE double sweep(const double* x);  // sets k, and returns xᵀk
  void deflate();
  void restart();

  // P = inflation (diagonal + the triangle and its mirror), less last_gain last_kᵀ in the triangle.
  Triangle upper_;
  Buffer diagonal_, last_k_, last_gain_, coef_;
  Buffer information_;  // inflation times the diagonal of A
  double inflation_ = 1;
  double risk_ = 0;  // the largest A[j, j] P[j, j] so far
  Buffer k_;
};

template <int Panels>
BAYESLIN_INLINE double ShermanMorrison::sweep(const double* x) {
  using namespace simd;
  // Read from place 7 - i on, this is 1 in the lanes after lane i.
  static constexpr double kLater[16] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  const Index end = upper_.panels<Panels>() * kWidth;
  const double *const last_k = last_k_.data(), *const last_gain = last_gain_.data();
  double* const k = k_.data();
  double* u = upper_.panel(0);
  const double* const diagonal = diagonal_.data();
  // xᵀPx needs only the sums down the columns, by symmetry, and they are ready first.
  Pack quadratic = zero();
  const auto panel = [&](Index b, bool is_first) BAYESLIN_INLINE_LAMBDA {
    const Pack panel_x = load(x + b), panel_k = load(last_k + b);
    Pack gains[kWidth], own_x[kWidth], own_k = is_first ? zero() : load(k + b);
    Square along_rows;
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
      gains[i] = splat(last_gain[b + i]);
      own_x[i] = splat(x[b + i]);
      along_rows[i] = zero();
      if (i == kWidth - 1) continue;
      const Pack entry = fms(gains[i], multiply(panel_k, load(kLater + 7 - i)), load(u));
      store(u, entry);
      along_rows[i] = multiply(entry, panel_x);
      own_k = fma(entry, own_x[i], own_k);
    }
    const Pack with_diagonal = fma(load(diagonal + b), panel_x, own_k);
    quadratic = fma(add(own_k, with_diagonal), panel_x, quadratic);
    store(k + b, with_diagonal);
    for (Index c = b + kWidth; c < end; c += kWidth) {
      Pack down_columns = is_first ? zero() : load(k + c);
      const Pack old_k = load(last_k + c), later_x = load(x + c);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        const Pack entry = fms(gains[i], old_k, load(u));
        store(u, entry);
        along_rows[i] = fma(entry, later_x, along_rows[i]);
        down_columns = fma(entry, own_x[i], down_columns);
      }
      store(k + c, down_columns);
    }
    store(k + b, add(load(k + b), along_rows.sums()));
  };
  panel(0, true);
  if constexpr (Panels > 0) {
    BAYESLIN_UNROLLED_FOR (int b = 1; b < Panels; ++b) panel(b * kWidth, false);
  } else {
    for (Index b = kWidth; b < end; b += kWidth) panel(b, false);
  }
  return sum(quadratic);
}

template <int Panels>
BAYESLIN_INLINE Step ShermanMorrison::absorb(double* x, double y, double variance, Index) {
  using namespace simd;
  const Index end = upper_.panels<Panels>() * kWidth;
  double *const k = k_.data(), *const coef = coef_.data(), *const diagonal = diagonal_.data();
  double *const last_k = last_k_.data(), *const last_gain = last_gain_.data();
  double* const information = information_.data();
  Pack fits = zero();
  for (Index j = 0; j < end; j += kWidth) fits = fma(load(x + j), load(coef + j), fits);
  const double fitted = sum(fits), scaled_weight = inflation_ / variance;
  const Step step{fitted, inflation_ * sweep<Panels>(x)};
  if (!(step.leverage >= 0)) {
    restart();
    return forecast(x);
  }

  const Pack to_gain = splat(inflation_ / (variance + step.leverage));
  const Pack error = splat(y - step.fitted), weight = splat(scaled_weight);
  Pack risk = zero(), lowest = zero();
  for (Index j = 0; j < end; j += kWidth) {
    const Pack own_k = load(k + j), gain = multiply(own_k, to_gain), own_x = load(x + j);
    const Pack known = fma(multiply(own_x, weight), own_x, load(information + j));
    const Pack lowered = fms(gain, own_k, load(diagonal + j));
    risk = max(risk, multiply(known, load(diagonal + j)));
    lowest = min(lowest, lowered);
    store(last_k + j, own_k);
    store(last_gain + j, gain);
    store(coef + j, fma(gain, error, load(coef + j)));
    store(information + j, known);
    store(diagonal + j, lowered);
  }
  if (any_less(splat(risk_), risk)) risk_ = std::min(largest(risk), 1e300);
  if (any_less(lowest, zero())) restart();
  return step;
}

}  // namespace bayeslin
