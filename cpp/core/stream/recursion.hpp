// Recursive least squares, at O(d²) a row: a fit (fit.hpp) and one kind of forgetting.
//
// This is the first of a stream's engines. The others have the same members, which stream.hpp
// calls.
#pragma once

#include "core/stream/forgetting/clock_decay.hpp"
#include "core/stream/forgetting/decay.hpp"
#include "core/stream/forgetting/window.hpp"
#include "core/stream/redundancy.hpp"
#include "core/stream/scratch.hpp"
#include "core/stream/waves/wave.hpp"

namespace bayeslin {

class Recursion {
 public:
  Recursion() = default;
  explicit Recursion(const StreamOptions& options);  // chooses the parts, and leaves them empty
  void start_from(const Beliefs& beliefs);
  void start_from(const Posterior& posterior, const StreamPrior* earlier, const Vector& drift);
  // Only for a stream whose half-life counts rows.
  void set_half_life(double rows) { std::get<Decay>(forgetting_).set_half_life(rows); }
  void widen(const Sources& sources, const Beliefs& beliefs);

  // Forecasts each row and learns from it, in place. Returns the last forecast.
  Forecast advance(const CheckedRows& rows, const Trace* trace) {
    const bool is_long = rows.count > Wave::fewest_rows(fit_.features()) && trace &&
                         !trace->estimates && fit_.features() <= Wave::kMostFeatures;
    return is_long ? advance_in_waves(rows, *trace) : advance_row_by_row(rows, trace);
  }
  // Forecasts a row that `advance` will be given later, after the `waiting` rows before it.
  Forecast foresee(const CheckedRows& row, Index waiting);
  // Forecasts a row without changing anything. `scratch` is from Stream::scratch.
  Forecast forecast(const double* x, Index /*waiting*/, double* scratch) const {
    return forecast_without_rounding(fit_, x, scratch);
  }
  // Writes [b, w], and their standard deviations.
  void write_estimates(double* estimates, double* deviations);

  // Whether rows with this sum of squares might overflow, so that they need a trial on a copy.
  bool may_overflow(double squares) const;
  // The stored rows that a regular replay would take, if this many more came now.
  Index replay_due(Index rows) const;
  Index stored_rows() const;
  bool is_finite() const { return fit_.is_form_intact(); }

  const StreamFit& fit() const { return fit_; }
  const StreamPrior& prior() const { return fit_.prior; }
  double weight() const { return fit_.count; }
  double dof() const { return fit_.noise.dof(); }
  double noise_variance() const { return fit_.noise_variance(); }
  Vector centre() const { return fit_.mean.centre().origin; }  // zero without an intercept
  LinearFunction mean_function() const;
  double intercept() const;
  Posterior posterior() const { return fit_.posterior(coef()); }

  // Returns any warning but that of bias, which is costly to look for.
  StreamWarning take_warning();
  bool is_biased() const;

  bool holds_rows() const;
  void erase_unneeded_rows();

  void restore();  // after loading the fields: checks them
  template <class Archive>
  void fields(Archive& field) {
    fit_.fields(field);
    std::visit([&](auto& kind) { kind.fields(field); }, forgetting_);
  }

 private:
  using Forgetting = std::variant<NoForgetting, Decay, Window, ClockDecay, ClockWindow>;
  static Forgetting forgetting_for(const StreamOptions& options);

  Vector coef() const;
  void start();
  void reset_scratch();
  // These three are defined in waves/long_runs.tuned.cpp.
  Forecast advance_in_waves(const CheckedRows& rows, const Trace& trace);
  Index take_wave(const CheckedRows& rows, const Trace& trace);  // returns the rows that it took
  void keep_up(const CheckedRows& rows);  // does all that the row loop does, but to the form
  // These two are defined in row_loop.tuned.cpp.
  Forecast advance_row_by_row(const CheckedRows& rows, const Trace* trace);
  template <class Updater>
  Forecast take_rows(Updater updater, const CheckedRows& rows, const Trace* trace);

  StreamFit fit_;
  Forgetting forgetting_;
  StreamScratch scratch_;
};

// A sum of squares, or a variance, so large that a few of them multiplied together could overflow.
inline constexpr double kVastSquare = 1e60;

}  // namespace bayeslin
