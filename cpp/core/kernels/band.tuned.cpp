#include "core/kernels/band.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/reflection.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

using namespace simd;

// A column of a square of the band, in registers.
struct Strip {
  static constexpr int kPacks = kBand / kWidth;
  Pack packs[kPacks];

  static BAYESLIN_INLINE Strip from(const double* values) {
    Strip strip;
    BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p) strip.packs[p] = load(values + p * kWidth);
    return strip;
  }
  BAYESLIN_INLINE void put(double* to) const {
    BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p) store(to + p * kWidth, packs[p]);
  }
  BAYESLIN_INLINE Strip plus(double factor, const Strip& other) const {
    Strip total;
    BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p)
      total.packs[p] = fma(splat(factor), other.packs[p], packs[p]);
    return total;
  }
  BAYESLIN_INLINE double dot(const Strip& other) const {
    Pack total = zero();
    BAYESLIN_UNROLLED_FOR (int p = 0; p < kPacks; ++p) total = fma(packs[p], other.packs[p], total);
    return sum(total);
  }
};

// A matrix that is zero beyond kBand above its diagonal and 2 kBand below it, and padded with zeros
// so that a whole square can start at any of its rows.
class Band {
 public:
  explicit Band(const Matrix& lower)
      : size_(lower.cols()), values_(Vector::Zero((size_ + 2 * kBand) * (kStride + 1))) {
    for (Index j = 0; j < size_; ++j) {
      for (Index i = j; i < std::min(j + kBand + 1, size_); ++i) at(i, j) = at(j, i) = lower(i, j);
    }
  }

  double& at(Index i, Index j) { return values_[i + j * kStride]; }

  // Clearing a column makes a bulge below the band. Clearing the bulge's first column makes another
  // further down, and so on to the end. The rest of each bulge goes with the columns that follow.
  void clear_column(Index column, Matrix& right) {
    clear_below(column + 1, column);
    for (Index first = column + 1;; first += kBand) {
      const Index height = std::min<Index>(kBand, size_ - first);
      for (Index t = 0; t < right.cols(); ++t)
        reflection_.apply(v_ + 1, height - 1, right(first, t), &right(first, t) + 1);
      reflect_both_sides(first);
      if (first + kBand >= size_) return;
      reflect_rows(first + kBand, first);
      clear_below(first + kBand, first);
      reflect_columns(first + kBand, first + 1, kBand - 1);
    }
  }

 private:
  static constexpr Index kStride = 3 * kBand;

  // Zeroes the column from row i + 1 to row i + kBand - 1, and keeps the reflection that does so.
  void clear_below(Index i, Index j) {
    Strip::from(&at(i, j)).put(v_);
    reflection_ = Reflection::make(v_[0], v_ + 1, kBand - 1);
    v_[0] = 1;
    Strip{}.put(&at(i, j));
    at(i, j) = reflection_.result;
  }

  // Returns tau A v, for the square block A that starts at (i, j).
  BAYESLIN_INLINE Strip times_v(Index i, Index j) {
    Strip even{}, odd{};
    for (int k = 0; k < kBand; k += 2) {
      even = even.plus(v_[k], Strip::from(&at(i, j + k)));
      odd = odd.plus(v_[k + 1], Strip::from(&at(i, j + k + 1)));
    }
    return Strip{}.plus(reflection_.tau, even.plus(1, odd));
  }

  // HAH = A - v wᵀ - w vᵀ, where w = p - ½ tau (pᵀv) v and p = tau A v.
  void reflect_both_sides(Index first) {
    // The square has moved on by one since the last column, so its last column is out of date.
    const Index last = first + kBand - 1;
    for (Index i = first; i < last; ++i) at(i, last) = at(last, i);
    const Strip v = Strip::from(v_), p = times_v(first, first);
    const Strip w = p.plus(-0.5 * reflection_.tau * p.dot(v), v);
    double entries[kBand];
    w.put(entries);
    for (int k = 0; k < kBand; ++k) {
      double* const column = &at(first, first + k);
      Strip::from(column).plus(-entries[k], v).plus(-v_[k], w).put(column);
    }
  }

  void reflect_rows(Index i, Index j) {
    const Strip p = times_v(i, j);
    for (int k = 0; k < kBand; ++k) Strip::from(&at(i, j + k)).plus(-v_[k], p).put(&at(i, j + k));
  }

  void reflect_columns(Index i, Index j, int count) {
    const Strip v = Strip::from(v_);
    for (int k = 0; k < count; ++k) {
      const Strip column = Strip::from(&at(i, j + k));
      column.plus(-reflection_.tau * column.dot(v), v).put(&at(i, j + k));
    }
  }

  Index size_;
  Vector values_;
  Reflection reflection_{};
  double v_[kBand];
};

}  // namespace

Tridiagonal tridiagonalise_band(const Matrix& lower, Matrix& right) {
  const Index size = lower.cols();
  Band band(lower);
  Tridiagonal result{Vector(size), Vector(size)};
  for (Index j = 0; j < size; ++j) {
    if (j % 16 == 15) poll_interrupt();
    if (j + 2 < size) band.clear_column(j, right);
    result.main[j] = band.at(j, j);
    result.off[j] = band.at(j + 1, j);
  }
  return result;
}

}  // namespace bayeslin
