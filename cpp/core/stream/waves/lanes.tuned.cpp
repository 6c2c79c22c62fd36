#include "core/stream/waves/lanes.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/block.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

// The factors of the stretches. Each number of theirs is a pack, with one stretch in each lane.
class LaneFactors {
 public:
  using Pack = simd::Pack;
  static constexpr int kLanes = simd::kWidth;
  // So many pivots take so many rows in one sweep.
  static constexpr int kPivots = 3, kRows = kRowsAtOnceInLanes;

  LaneFactors(const Junction* starts, bool has_intercept)
      : size_(starts->inverse_pivots.size()),
        first_(has_intercept),
        padded_(round_up(size_, kPivots)),
        upper_(kLanes * (padded_ + 1) * (padded_ + kPivots + 1) / 2 + kLanes * kPivots * padded_),
        inverse_pivots_(kLanes * padded_),
        peaks_(kLanes * padded_),
        origin_(kLanes * (size_ + kLanes)),
        x_(kLanes * kRows * (padded_ + kLanes)) {
    for (int lane = 0; lane < kLanes; ++lane) fill_lane(lane, starts[lane]);
    peaks_ = inverse_pivots_;
  }

  // Sets row r of the next sweep. Each lane's row is `apart` numbers after the last lane's.
  BAYESLIN_INLINE void load_row(int r, const double* row, Index apart) {
    using namespace simd;
    const Index features = size_ - first_;
    if (first_) store(x(0, r), splat(1));
    for (Index j = 0; j < features; j += kLanes) {
      const Index count = std::min<Index>(kLanes, features - j);
      Pack square[kLanes];
      BAYESLIN_UNROLLED_FOR (int lane = 0; lane < kLanes; ++lane) {
        const double* const from = row + lane * apart + j;
        square[lane] = count == kLanes ? load(from) : load_first(from, count);
      }
      transpose(square);
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kLanes; ++i)
        store(x(first_ + j + i, r), subtract(square[i], load(&origin_[(j + i) * kLanes])));
    }
  }

  // Learns the rows in turn, and writes each one's fitted value and leverage from before it.
  template <bool Fades>
  BAYESLIN_INLINE void absorb(const Pack* y, const Pack* variance, const Pack* growth, Pack* fitted,
                              Pack* leverage) {
    using namespace simd;
    BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) fitted[r] = leverage[r] = zero();
    double* u = upper_.data();
    for (Index b = 0; b < padded_; b += kPivots) {
      Pack pivots[kPivots][kRows], sines[kPivots][kRows];
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kPivots; ++i) {
        BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) pivots[i][r] = load(x(b + i, r));
      }
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kPivots; ++i) {
        const Index at = (b + i) * kLanes;
        Pack inverse_pivot = load(&inverse_pivots_[at]);
        if constexpr (Fades) store(&peaks_[at], max(inverse_pivot, load(&peaks_[at])));
        BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
          if constexpr (Fades) inverse_pivot = multiply(inverse_pivot, growth[r]);
          const Pack scaled = multiply(pivots[i][r], inverse_pivot);
          leverage[r] = fma(scaled, pivots[i][r], leverage[r]);
          sines[i][r] = divide(scaled, add(variance[r], leverage[r]));
          inverse_pivot = fms(sines[i][r], scaled, inverse_pivot);
        }
        store(&inverse_pivots_[at], inverse_pivot);
        BAYESLIN_UNROLLED_FOR (int k = i + 1; k < kPivots; ++k, u += kLanes)
          rotate(u, pivots[i], sines[i], pivots[k]);
        Pack rotated = load(u);
        BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
          fitted[r] = fma(pivots[i][r], rotated, fitted[r]);
          rotated = fma(sines[i][r], subtract(y[r], fitted[r]), rotated);
        }
        store(u, rotated);
        u += kLanes;
      }
      for (Index k = b + kPivots; k < padded_; k += kPivots, u += kPivots * kPivots * kLanes)
        rotate_square(u, pivots, sines, x(k, 0));
    }
  }

  void report(int lane, const Junction& start, Strain& strain) const {
    strain.inverse_pivots.resize(size_);
    for (Index j = 0; j < size_; ++j) {
      strain.inverse_pivots[j] = inverse_pivots_[j * kLanes + lane];
      strain.fall = std::max(peaks_[j * kLanes + lane] / start.inverse_pivots[j], strain.fall);
    }
  }

 private:
  double* x(Index j, int r) { return x_.data() + (j * kRows + r) * kLanes; }

  static BAYESLIN_INLINE void rotate(double* u, const Pack* pivots, const Pack* sines, Pack* rest) {
    using namespace simd;
    Pack entry = load_once(u);
    BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      rest[r] = fms(pivots[r], entry, rest[r]);
      entry = fma(sines[r], rest[r], entry);
    }
    store(u, entry);
  }

  // Does the same for a square of U. Its columns go side by side, since each is one long chain.
  static BAYESLIN_INLINE void rotate_square(double* u, const Pack (*pivots)[kRows],
                                            const Pack (*sines)[kRows], double* x) {
    using namespace simd;
    Pack rest[kPivots][kRows], entries[kPivots];
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k) {
      BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r)
        rest[k][r] = load(x + (k * kRows + r) * kLanes);
    }
    BAYESLIN_UNROLLED_FOR (int i = 0; i < kPivots; ++i) {
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k)
        entries[k] = load_once(u + (k * kPivots + i) * kLanes);
      BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k)
          rest[k][r] = now(fms(pivots[i][r], entries[k], rest[k][r]));
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k)
          entries[k] = now(fma(sines[i][r], rest[k][r], entries[k]));
      }
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k)
        store(u + (k * kPivots + i) * kLanes, entries[k]);
    }
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kPivots; ++k) {
      BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r)
        store(x + (k * kRows + r) * kLanes, rest[k][r]);
    }
  }

  // Lays the factor out in the order in which `absorb` meets it.
  void fill_lane(int lane, const Junction& start) {
    double* u = upper_.data() + lane;
    const auto put = [&](Index i, Index k, bool exists) {
      *u = exists ? start.upper(i, k) : 0;
      u += kLanes;
    };
    for (Index b = 0; b < padded_; b += kPivots) {
      for (Index i = b; i < b + kPivots; ++i) {
        for (Index k = i + 1; k < b + kPivots; ++k) put(i, k, k < size_);
        put(i, size_, i < size_);
      }
      for (Index k = b + kPivots; k < padded_; ++k) {
        for (Index i = b; i < b + kPivots; ++i) put(i, k, k < size_);
      }
    }
    for (Index j = 0; j < size_; ++j) inverse_pivots_[j * kLanes + lane] = start.inverse_pivots[j];
    for (Index j = 0; j < size_ - first_; ++j) origin_[j * kLanes + lane] = start.origin[j];
  }

  Index size_, first_, padded_;
  Buffer upper_, inverse_pivots_, peaks_, origin_, x_;
};

// Some rows of every stretch, with one stretch in each lane.
struct alignas(64) LaneTile {
  static constexpr int kLanes = simd::kWidth, kRows = 32;
  using Column = double[kRows][kLanes];

  Column y, weight, spread, decay;    // given
  Column mean, leverage, noise, dof;  // found

  void gather(const CheckedRows& rows, const double* decays, Index first, Index apart,
              Index count) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto take = [&](const double* from, Column& to) {
        for (Index i = 0; from && i < count; ++i) to[i][lane] = from[first + lane * apart + i];
      };
      take(rows.y, y);
      take(rows.weights, weight);
      take(rows.spreads, spread);
      take(decays, decay);
    }
  }

  void scatter(const Trace& trace, Index first, Index apart, Index count) const {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (Index i = 0; i < count; ++i) {
        trace.record(first + lane * apart + i,
                     {mean[i][lane], leverage[i][lane], noise[i][lane], dof[i][lane]},
                     spread[i][lane]);
      }
    }
  }
};

template <bool Fades>
void run_lanes(const CheckedRows& rows, Index first, Index length, const LaneRules& rules,
               const Junction* starts, const Trace& trace, Strain* strains) {
  using namespace simd;
  constexpr int kRows = LaneFactors::kRows;
  constexpr double kNoWeight = 1e-200;  // it stands in for none, and leaves no trace
  LaneFactors factors(starts, rules.has_intercept);
  LaneTile tile;
  std::fill_n(&tile.spread[0][0], LaneTile::kRows * kWidth, 1.0);
  double values[kWidth];
  const auto of_starts = [&](auto read) {
    for (int lane = 0; lane < kWidth; ++lane) values[lane] = read(starts[lane]);
    return load(values);
  };
  const Pack level = of_starts([](const Junction& start) { return start.origin.tail(1)[0]; });
  Pack objective = of_starts([](const Junction& start) { return start.objective; });
  Pack spare = of_starts([](const Junction& start) { return start.spare_weight; });
  Pack least_objective = objective, worst_leverage = zero();

  for (Index done = 0; done < length; done += LaneTile::kRows) {
    poll_interrupt();
    const Index count = std::min<Index>(LaneTile::kRows, length - done);
    tile.gather(rows, rules.decays, first + done, length, count);
    for (Index i = 0; i < count; i += kRows) {
      Pack y[kRows], variance[kRows], growth[kRows], fitted[kRows], leverage[kRows];
      BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        factors.load_row(r, rows.x + (first + done + i + r) * rows.stride, length * rows.stride);
        y[r] = subtract(load(tile.y[i + r]), level);
        variance[r] =
            divide(load(tile.spread[i + r]), max(load(tile.weight[i + r]), splat(kNoWeight)));
        if constexpr (Fades) growth[r] = divide(splat(1), load(tile.decay[i + r]));
      }
      factors.absorb<Fades>(y, variance, growth, fitted, leverage);
      BAYESLIN_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        Pack shown = leverage[r], dof = spare;
        if constexpr (Fades) {
          const Pack decay = load(tile.decay[i + r]);
          objective = multiply(objective, decay);
          spare = multiply(spare, decay);
          least_objective = min(objective, least_objective);
          if (rules.forecasts_before_fading) shown = multiply(shown, decay);
          if (!rules.forecasts_before_fading) dof = spare;
        }
        store(tile.mean[i + r], add(level, fitted[r]));
        store(tile.leverage[i + r], shown);
        store(tile.noise[i + r], rules.noise ? splat(*rules.noise) : divide(objective, spare));
        store(tile.dof[i + r], rules.noise ? splat(kInfinity) : dof);
        const Pack error = subtract(y[r], fitted[r]);
        const Pack inverse = divide(splat(1), add(variance[r], leverage[r]));
        objective = fma(multiply(error, inverse), error, objective);
        spare = add(spare, load(tile.weight[i + r]));
        worst_leverage = max(multiply(leverage[r], inverse), worst_leverage);
      }
    }
    tile.scatter(trace, first + done, length, count);
  }

  double objectives[kWidth], lows[kWidth];
  store(objectives, objective);
  store(lows, least_objective);
  store(values, worst_leverage);
  for (int lane = 0; lane < kWidth; ++lane) {
    strains[lane] = {{},
                     objectives[lane],
                     values[lane] / (1 - values[lane]),
                     starts[lane].objective / lows[lane]};
    factors.report(lane, starts[lane], strains[lane]);
  }
}

}  // namespace

Index lane_count() { return simd::kWidth; }

void forecast_in_lanes(const CheckedRows& rows, Index first, Index length, const LaneRules& rules,
                       const Junction* starts, const Trace& trace, Strain* strains) {
  (rules.decays ? run_lanes<true> : run_lanes<false>)(rows, first, length, rules, starts, trace,
                                                      strains);
}

}  // namespace bayeslin
