// Many rows of one stream, forecast in parallel.
//
// Moments add up, with or without fading. So a wave cuts its rows into stretches, takes each one's
// moments, and from their running sums knows the fit at the start of every stretch. The stretches
// are then forecast side by side (lanes.hpp). Plain moments lose digits on hard rows, so a stretch
// counts only if its fit is well conditioned throughout, and if the lanes end it where the moments
// do. The caller gives all other rows to the row loop.
//
// The cuts depend on the rows alone, and never on the threads or the lanes.
#pragma once

#include "core/moments/moments.hpp"
#include "core/stream/fit.hpp"
#include "core/stream/waves/lanes.hpp"

namespace bayeslin {

class Wave {
 public:
  static constexpr Index kMostFeatures = 256;

  // The fewest rows that repay a wave.
  static Index fewest_rows(Index features) { return kStretchesTogether * shortest(features); }
  // How many of these rows one wave takes.
  static Index rows_among(Index available, Index features);

  // Whether a wave could start from this fit. That takes O(d³).
  static bool suits(const StreamFit& fit, bool fades);

  // `rows` must be a count that `rows_among` gave. `log_decays` has the logarithm of each row's
  // decay, or is empty if nothing fades. `aside` is other work, which runs beside the lanes.
  Wave(const StreamFit& fit, const CheckedRows& rows, const Vector& log_decays,
       bool forecasts_before_fading, const Trace& trace, const std::function<void()>& aside);

  // How many of the first rows have their forecasts in the trace.
  Index sound_rows() const { return sound_ * length_; }
  // Gives a fit the sums after those rows.
  void finish(StreamFit& fit) const;

 private:
  static constexpr Index kStretchesTogether = 8, kMostStretches = 64;
  static Index shortest(Index features) { return std::max<Index>(128, features); }
  static Index stretches_of(Index rows, Index features);

  // The sums of [x, y] over the rows so far. Without an intercept, their mean stays zero.
  struct Sums {
    Moments moments;
    double count, spare_weight;
  };
  static Sums sums_of(const StreamFit& fit);
  static std::optional<Junction> junction_of(const Sums& sums, const StreamFit& fit, bool fades);
  void add_up(const StreamFit& fit, const CheckedRows& rows, const Vector& log_decays);

  Index count_, length_, sound_ = 0;
  std::vector<Sums> sums_;  // before each stretch, and after the last
};

}  // namespace bayeslin
