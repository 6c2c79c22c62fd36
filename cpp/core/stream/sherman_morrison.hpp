// The covariance P = A⁻¹, updated by P -= kkᵀ / (v + xᵀk) with k = Px (Sherman and Morrison,
// 1950), and w += k (y - xᵀw) / (v + xᵀk). It is the fastest form, and loses about as many digits
// as A's condition number has. See step.hpp for the contract.
#pragma once

#include "core/base/limits.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/step.hpp"

namespace bayeslin {

// P = inflation (B - Σ scale[i] k[i] k[i]ᵀ). One triangle of B is stored, so P is symmetric by
// construction. A row only reads B, and its update waits until a few can be written in one sweep.
class ShermanMorrison {
 public:
  static constexpr bool kUsesUpRows = false;

  ShermanMorrison() = default;
  ShermanMorrison(const Matrix& root, const Vector& coef);

  const Triangle& triangle() const { return upper_; }
  Matrix root() const;
  void open(Index j, double penalty);

  // The factor by which rounding has been magnified, now or at any time before.
  double risk() const { return std::max(risk_, present_risk()); }
  double largest_variance() const { return diagonal_.head(diagonal_.size()).maxCoeff(); }

  template <class Shape>
  BAYESLIN_INLINE void discount(double growth) {
    inflation_ *= growth;
    if (inflation_ > kLargestInflation) deflate();
  }

  // For a filter, which never discounts. P grows by `elapsed` times a matrix, given as its diagonal
  // and the rest, which may be empty. The matrix is no less than diag(least), by which
  // `information` falls, as a bound from above.
  template <class Shape>
  BAYESLIN_INLINE void diffuse(const double* diagonal, const Triangle& rest, const double* least,
                               double elapsed);
  // Whether `diffuse`, and then this row, would leave the risk within `limit`.
  template <class Shape>
  BAYESLIN_INLINE bool is_within(double limit, const double* x, double precision,
                                 const double* diagonal, double elapsed) const;
  Vector present_diagonal() const;
  // Writes the lower triangle of P by rows, and then the coefficients, with a stride of `apart`.
  void write_packed(double* out, Index apart) const;

  template <class Shape>
  BAYESLIN_INLINE Step absorb(const double* x, double y, double variance, Index first = 0);
  Step forecast(const double* x) const;
  void solve(double* coef, double* gain) const;
  void divide(double* v, double* out) const;
  Vector information() const { return information_.head(upper_.size()) / inflation_; }
  const Buffer& rough_variances() const { return diagonal_; }

  template <class Shape>
  double share_of(const double*) const {
    return 1;  // solving costs O(d), so there is nothing to save
  }
  template <class Shape>
  double share_of_gain(const double*) const {
    return kHuge;
  }

  bool is_intact(Index size) const;  // of that size, and finite
  template <class Archive>
  void fields(Archive& field) {
    field("upper", upper_);
    field("diagonal", diagonal_);
    field("waiting", waiting_);
    field("ks", ks_);
    field("scales", scales_);
    field("gains", gains_);
    field("coef", coef_);
    field("information", information_);
    field("inflation", inflation_);
    field("risk", risk_);
  }

 private:
  static constexpr int kMostWaiting = 3;  // what sixteen registers serve; part of the saved format
  static constexpr double kLargestInflation = 1e4;  // keeps B within a few digits of P

  // The distance from one k or gain to the next, which is the same for every instruction set.
  Index stride() const { return round_up(coef_.size(), kPerCacheLine); }
  Numbers one_of(const Buffer& vectors, Index i) const {
    return {vectors.data() + i * stride(), coef_.size()};
  }

  template <class Shape>
  BAYESLIN_INLINE double times(const double* x, double* k) const;
  template <class Shape>
  BAYESLIN_INLINE void settle();
  double present_risk() const;
  void deflate();
  void restart();

  Triangle upper_;
  Buffer diagonal_;
  Index waiting_ = 0;
  Buffer ks_, scales_, gains_;  // a gain is its k times its scale
  Buffer coef_;
  Buffer information_;  // inflation times the diagonal of A
  double inflation_ = 1;
  double risk_ = 0;  // the largest A[j, j] P[j, j], up to the last settling
};

#ifdef BAYESLIN_TUNED
template <class Shape>
BAYESLIN_INLINE void ShermanMorrison::diffuse(const double* diagonal, const Triangle& rest,
                                              const double* least, double elapsed) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  const Pack time = splat<kWidth>(elapsed);
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth) {
    const Pack step = multiply(load<kWidth>(diagonal + j), time),
               known = load<kWidth>(&information_[j]);
    store(&diagonal_[j], add(load<kWidth>(&diagonal_[j]), step));
    store(&information_[j], simd::divide(known, fma(known, multiply(load<kWidth>(least + j), time),
                                                    splat<kWidth>(1))));
  }
  if (rest.size() > 0) add_multiple(elapsed, rest.data(), upper_.values().size(), upper_.data());
}

template <class Shape>
BAYESLIN_INLINE bool ShermanMorrison::is_within(double limit, const double* x, double precision,
                                                const double* diagonal, double elapsed) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  Pack risks = zero<kWidth>();
  for (Index j = 0; j < Shape::end(upper_.size()); j += kWidth) {
    const Pack values = load<kWidth>(x + j);
    const Pack known = fma(multiply(values, splat<kWidth>(precision)), values,
                           load<kWidth>(information_.data() + j));
    const Pack variance =
        fma(load<kWidth>(diagonal + j), splat<kWidth>(elapsed), load<kWidth>(diagonal_.data() + j));
    risks = max(risks, multiply(known, variance));
  }
  return !any_less(splat<kWidth>(limit), risks);
}

// Sets k = Bx, and returns xᵀk.
template <class Shape>
BAYESLIN_INLINE double ShermanMorrison::times(const double* x, double* k) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  const Index end = Shape::end(upper_.size());
  const double *u = upper_.data(), *const diagonal = diagonal_.data();
  // xᵀBx needs only the sums down the columns, by symmetry, and they are ready first.
  Pack quadratic = zero<kWidth>();
  const auto panel = [&](Index b, bool is_first) BAYESLIN_INLINE_LAMBDA {
    const Pack panel_x = load<kWidth>(x + b);
    Pack part_x[kWidth], part_k = zero<kWidth>();
    Pack along_rows[kWidth];
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
      part_x[i] = splat<kWidth>(x[b + i]);
      along_rows[i] = zero<kWidth>();
      if (i == kWidth - 1) continue;
      along_rows[i] = multiply(load<kWidth>(u), panel_x);
      part_k =
          i == 0 ? multiply(load<kWidth>(u), part_x[i]) : fma(load<kWidth>(u), part_x[i], part_k);
    }
    if (!is_first) part_k = add(part_k, load<kWidth>(k + b));
    const Pack with_diagonal = fma(load<kWidth>(diagonal + b), panel_x, part_k);
    quadratic = now(fma(add(part_k, with_diagonal), panel_x, quadratic));
    for (Index c = b + kWidth; c < end; c += kWidth) {
      Pack down_columns = is_first ? zero<kWidth>() : load<kWidth>(k + c);
      const Pack later_x = load<kWidth>(x + c);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth) {
        const Pack entry = load_once<kWidth>(u);
        along_rows[i] = fma(entry, later_x, along_rows[i]);
        down_columns = fma(entry, part_x[i], down_columns);
      }
      store(k + c, down_columns);
    }
    store(k + b, add(with_diagonal, sums(along_rows)));
  };
  panel(0, true);
  if constexpr (Shape::kPanels > 0) {
    BAYESLIN_UNROLLED_FOR (int b = 1; b < Shape::kPanels; ++b) panel(b * kWidth, false);
  } else {
    for (Index b = kWidth; b < end; b += kWidth) panel(b, false);
  }
  return sum(quadratic);
}

// Writes a full set of waiting updates into B.
template <class Shape>
BAYESLIN_INLINE void ShermanMorrison::settle() {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  // Read from place 7 - i on, this is 1 in the lanes after lane i.
  static constexpr double kLater[16] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  const Index end = Shape::end(upper_.size()), apart = round_up(end, kPerCacheLine);
  double *u = upper_.data(), *const diagonal = diagonal_.data();
  const double *const ks = ks_.data(), *const gains = gains_.data();
  const double* const informed = information_.data();
  Pack risks = zero<kWidth>(), lowest = zero<kWidth>();
  for (Index j = 0; j < end; j += kWidth) {
    Pack entry = load<kWidth>(diagonal + j);
    risks = max(risks, multiply(load<kWidth>(informed + j), entry));
    BAYESLIN_UNROLLED_FOR (int w = 0; w < kMostWaiting; ++w) {
      entry = fms(load<kWidth>(gains + w * apart + j), load<kWidth>(ks + w * apart + j), entry);
    }
    lowest = min(lowest, entry);
    store(diagonal + j, entry);
  }
  for (Index b = 0; b < end; b += kWidth) {
    Pack row_gains[kMostWaiting][kWidth];
    BAYESLIN_UNROLLED_FOR (int w = 0; w < kMostWaiting; ++w) {
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i)
        row_gains[w][i] = splat<kWidth>(gains[w * apart + b + i]);
    }
    const auto lower = [&](Index c, bool is_on_diagonal) BAYESLIN_INLINE_LAMBDA {
      Pack k[kMostWaiting];
      BAYESLIN_UNROLLED_FOR (int w = 0; w < kMostWaiting; ++w)
        k[w] = load<kWidth>(ks + w * apart + c);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth - is_on_diagonal; ++i) {
        Pack entry = load<kWidth>(u + i * kWidth);
        BAYESLIN_UNROLLED_FOR (int w = 0; w < kMostWaiting; ++w)
          entry = fms(row_gains[w][i], k[w], entry);
        store(u + i * kWidth,
              is_on_diagonal ? multiply(entry, load<kWidth>(kLater + 7 - i)) : entry);
      }
      u += Shape::kSquare;
    };
    lower(b, true);
    for (Index c = b + kWidth; c < end; c += kWidth) lower(c, false);
  }
  waiting_ = 0;
  if (any_less(splat<kWidth>(risk_), risks)) risk_ = std::min(largest(risks), kHuge);
  if (any_less(lowest, zero<kWidth>())) restart();
}

template <class Shape>
BAYESLIN_INLINE Step ShermanMorrison::absorb(const double* x, double y, double variance, Index) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  constexpr int kEarlier = kMostWaiting - 1;
  if (waiting_ == kMostWaiting) settle<Shape>();
  const Index end = Shape::end(upper_.size()), apart = round_up(end, kPerCacheLine),
              waiting = waiting_;
  double *const ks = ks_.data(), *const gains = gains_.data(), *const coef = coef_.data();
  double *const k = ks + waiting * apart, *const informed = information_.data();

  const double stored = times<Shape>(x, k);
  const Pack weight = splat<kWidth>(variance == 1 ? inflation_ : inflation_ / variance);
  Pack fits = zero<kWidth>(), overlaps[kEarlier];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kEarlier; ++i) overlaps[i] = zero<kWidth>();
  for (Index j = 0; j < end; j += kWidth) {
    const Pack part_x = load<kWidth>(x + j);
    fits = now(fma(part_x, load<kWidth>(coef + j), fits));
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kEarlier; ++i)
      overlaps[i] = now(fma(part_x, load<kWidth>(ks + i * apart + j), overlaps[i]));
    store(informed + j, fma(multiply(part_x, weight), part_x, load<kWidth>(informed + j)));
  }
  double taken = 0;
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kEarlier; ++i) {
    const double overlap = i < waiting ? sum(overlaps[i]) : 0;
    taken = scalar_fma(scales_[i] * overlap, overlap, taken);
    overlaps[i] = splat<kWidth>(overlap);
  }
  const Step step{sum(fits), inflation_ * (stored - taken)};
  if (!(step.leverage >= 0)) {
    restart();
    return forecast(x);
  }

  const double scale = scales_[waiting_++] = inflation_ / (variance + step.leverage);
  const Pack error = splat<kWidth>(y - step.fitted);
  for (Index j = 0; j < end; j += kWidth) {
    Pack part_k = load<kWidth>(k + j);
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kEarlier; ++i)
      part_k = fms(overlaps[i], load<kWidth>(gains + i * apart + j), part_k);
    const Pack gain = multiply(part_k, splat<kWidth>(scale));
    store(k + j, part_k);
    store(gains + waiting * apart + j, gain);
    store(coef + j, fma(gain, error, load<kWidth>(coef + j)));
  }
  return step;
}
#endif

}  // namespace bayeslin
