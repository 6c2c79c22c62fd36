// The engine of a stream whose coefficients take a random walk. recursion.hpp describes its
// members.
//
// To learn the drift it keeps its latest rows, and now and then fits the steps to them and filters
// them again. The older half then goes into a second filter, the anchor, from which the next fit
// starts. So no row is lost, and a drift too slow to show in the kept rows shows against the
// anchor.
#pragma once

#include "core/stream/drift/fit_steps.hpp"
#include "core/stream/fit.hpp"

namespace bayeslin {

class Drift {
 public:
  explicit Drift(const StreamOptions& options);
  void start_from(const Beliefs& beliefs);
  void start_from(const Posterior& posterior, const StreamPrior* earlier, const Vector& drift);
  void widen(const Sources& sources, const Beliefs& beliefs);

  Forecast advance(const CheckedRows& rows, const Trace* trace);
  Forecast foresee(const CheckedRows& row, Index waiting);
  Forecast forecast(const double* x, Index waiting, double* scratch) const;
  void write_estimates(double* estimates, double* deviations) const;

  // Moves the clock over these rows, and adds them to `all` without learning from them.
  void collect(const CheckedRows& rows, Observations& all);
  Observations no_rows() const { return {prior_.size(), has_intercept_}; }
  // Smooths rows that follow this state, with the drift and the noise that `after` has learned.
  void smooth(const Observations& rows, const Drift& after, const Trace& trace) const;
  StepsFit fit(const Observations& rows) const;

  bool may_overflow(double squares) const;
  Index replay_due(Index rows) const;
  Index stored_rows() const { return recent_.room(); }
  bool is_finite() const { return filter_.is_finite() && noise_.is_intact(); }

  const StreamPrior& prior() const { return prior_; }
  double weight() const { return count_; }
  double dof() const { return noise_.dof(); }
  double noise_variance() const { return noise_.variance(last_y_); }
  Vector drift() const { return filter_.steps() * noise_variance(); }
  Vector centre() const;
  LinearFunction mean_function() const;
  double intercept() const { return mean_function().level[0]; }
  Posterior posterior() const;

  StreamWarning take_warning() { return StreamWarning::none; }
  bool is_biased() const { return false; }

  // The filter's pending updates are its last rows times the covariance.
  bool holds_rows() const { return count_ > 0; }
  void erase_unneeded_rows() { recent_.erase_dropped(); }

  void restore();
  template <class Archive>
  void fields(Archive& field) {
    field("prior", prior_);
    field("filter", filter_);
    field("count", count_);
    noise_.fields(field);
    field("last_y", last_y_);
    field("is_timed", is_timed_);
    field("now", now_);
    field("age", age_);
    if (!learns_) return;
    field("anchor", anchor_);
    field("anchor_age", anchor_age_);
    field("recent", recent_);
    field("unstored", unstored_);
    field("next_fit", next_fit_);
  }

 private:
  Index size() const { return prior_.size() + has_intercept_; }
  Index most_stored() const;
  void start(InformationRoot known, const Vector& drift);
  Vector steps_of(const Vector& drift) const;
  double elapsed_at(const CheckedRows& rows, Index i);
  Forecast forecast_after(const double* x, double elapsed, double* scratch) const;
  Forecast take_block(const Observations& rows, const CheckedRows* given, const Trace* trace);
  void refit();

  bool has_intercept_, learns_;
  StreamPrior prior_;  // as stated. The filter holds its effect
  Filter filter_;
  NoiseTracker noise_;
  double count_ = 0, last_y_ = 0;
  bool is_timed_ = false;
  Instant now_;
  double age_ = 0;  // in days or rows, as every `elapsed` is

  Filter anchor_;
  double anchor_age_ = 0;
  RecentRows recent_;    // each one's `seconds` are the time elapsed since the one before
  double unstored_ = 0;  // elapsed since the last of them
  Index next_fit_ = 0;   // the count of stored rows at which the drift is next fitted

  Observations block_;
  Buffer room_;
};

}  // namespace bayeslin
