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
  BAYESLIN_INLINE void sweep(const double* x);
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
BAYESLIN_INLINE void ShermanMorrison::sweep(const double* x) {
  using namespace simd;
  // Read from place 7 - i on, this is 1 in the lanes after lane i.
  static constexpr double kLater[16] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  const Index end = upper_.panels<Panels>() * kWidth;
  const double *const last_k = last_k_.data(), *const last_gain = last_gain_.data();
  double* const k = k_.data();
  double* u = upper_.panel(0);
  for (Index j = 0; j < end; j += kWidth) store(k + j, multiply(load(&diagonal_[j]), load(x + j)));
  for (Index b = 0; b < end; b += kWidth) {
    Pack minus_gains[kWidth], own_x[kWidth], own_k = load(k + b);
    Square along_rows;
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
      minus_gains[i] = splat(-last_gain[b + i]);
      own_x[i] = splat(x[b + i]);
      along_rows[i] = zero();
      if (i == kWidth - 1) continue;
      const Pack entry =
          fma(minus_gains[i], multiply(load(last_k + b), load(kLater + 7 - i)), load(u));
      store(u, entry);
      along_rows[i] = multiply(entry, load(x + b));
      own_k = fma(entry, own_x[i], own_k);
    }
    store(k + b, own_k);
    for (Index c = b + kWidth; c < end; c += kWidth) {
      Pack down_columns = load(k + c);
      const Pack old_k = load(last_k + c), later_x = load(x + c);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        const Pack entry = fma(minus_gains[i], old_k, load(u));
        store(u, entry);
        along_rows[i] = fma(entry, later_x, along_rows[i]);
        down_columns = fma(entry, own_x[i], down_columns);
      }
      store(k + c, down_columns);
    }
    store(k + b, add(load(k + b), along_rows.sums()));
  }
}

template <int Panels>
BAYESLIN_INLINE Step ShermanMorrison::absorb(double* x, double y, double variance, Index) {
  using namespace simd;
  const Index end = upper_.panels<Panels>() * kWidth;
  double *const k = k_.data(), *const coef = coef_.data(), *const diagonal = diagonal_.data();
  double *const last_k = last_k_.data(), *const last_gain = last_gain_.data();
  double* const information = information_.data();
  sweep<Panels>(x);
  Pack leverages = zero(), fits = zero();
  for (Index j = 0; j < end; j += kWidth) {
    leverages = fma(load(x + j), load(k + j), leverages);
    fits = fma(load(x + j), load(coef + j), fits);
  }
  const Step step{sum(fits), inflation_ * sum(leverages)};
  if (!(step.leverage >= 0)) {
    restart();
    return forecast(x);
  }

  const Pack to_gain = splat(inflation_ / (variance + step.leverage));
  const Pack error = splat(y - step.fitted), weight = splat(inflation_ / variance);
  Pack risk = zero(), lowest = zero();
  for (Index j = 0; j < end; j += kWidth) {
    const Pack own_k = load(k + j), gain = multiply(own_k, to_gain), own_x = load(x + j);
    const Pack known = fma(multiply(own_x, weight), own_x, load(information + j));
    const Pack lowered = subtract(load(diagonal + j), multiply(gain, own_k));
    risk = max(risk, multiply(known, load(diagonal + j)));
    lowest = min(lowest, lowered);
    store(last_k + j, own_k);
    store(last_gain + j, gain);
    store(coef + j, fma(gain, error, load(coef + j)));
    store(information + j, known);
    store(diagonal + j, lowered);
  }
  // A negative variance counts as an infinite risk, so that one test serves for both.
  const double worst = largest(where_less(lowest, zero(), splat(kInfinity), risk));
  if (worst > risk_ || worst == kInfinity) {
    risk_ = std::min(worst, 1e300);
    if (worst == kInfinity) restart();
  }
  return step;
}

}  // namespace bayeslin
