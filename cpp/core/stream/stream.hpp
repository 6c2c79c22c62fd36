// Bayesian linear regression row by row.
//
// A stream checks rows, keeps the time, and holds back labels that are not yet known. Its engine
// does the maths. Each part keeps its state, and lists its saved fields.
#pragma once

#include "core/stream/drift/drift.hpp"
#include "core/stream/growth.hpp"
#include "core/stream/mixture.hpp"

namespace bayeslin {

// One row, as `update` is given it.
struct LoneRow {
  const double* x;
  double y, weight = 1;
  std::optional<double> scale = {};
  std::optional<Instant> time = {};
  Delay delay = {};
};

class Stream {
 public:
  using Engine = std::variant<Recursion, Mixture, Drift>;

  Stream() = default;
  Stream(const Beliefs& beliefs, const StreamOptions& options);
  // `prior` is the ridge penalty P = Λ₀σ².
  Stream(const Prior& prior, const StreamOptions& options) : Stream(Beliefs{prior}, options) {}
  // Carries on from a posterior. `prior` is that of the stream that it came from, if any.
  Stream(const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options,
         const Vector& drift = {});
  // Returns a copy with more features, which have been zero so far. `beliefs` are about all the
  // features.
  Stream widened(const Sources& sources, const Beliefs& beliefs) const;

  // These refuse a bad row, and are interrupted, without having changed anything.
  Forecast update(const LoneRow& row);
  Forecast update(const double* x, double y, double weight) { return update({x, y, weight}); }
  void run(const Feed& feed, const Trace& trace);
  // This one may gain features on the way. With `smooths`, each row's estimates use all the rows.
  void run(const Feed& feed, const Trace& trace, const Growth* growth, bool smooths);
  // Estimates the drift from these rows. The stream must be one that learns its drift.
  StepsFit fit_drift(const Feed& feed) const;

  // The steps of `run`, for a caller that works on a copy which it can discard. `take` changes the
  // stream in place, and needs rows whose times are in order.
  void require_scales(bool has_scales) const;
  void require_arguments(bool has_scales, bool has_times, const Delay& delay) const;
  Forecast take(const CheckedRows& rows, const Delay& delay, const Trace* trace);
  void require_no_overflow(const CheckedRows& rows, const double* means) const;
  void require_finite() const;
  // One step of `predict`. `ahead` starts empty, and becomes a copy of the engine whose clock moves
  // on with the rows, so their times must be in order.
  void predict(const CheckedRows& rows, const Trace& trace, bool include_noise,
               std::optional<Engine>& ahead) const;

  // Whether this many more rows bring a regular replay of stored rows that takes a noticeable time.
  bool is_long_replay_due(Index rows) const;

  // Forecasts the next row, at the time of the last.
  Forecast forecast(const double* x, double* scratch) const;
  Buffer scratch() const { return Buffer(features() + 2); }
  // Forecasts each row as if it came next. `stds` leave out the noise, unless `include_noise`.
  void predict(const Rows& rows, Output means, Output stds, bool include_noise) const;
  // Forecasts each row at its time, and with its noise scale. Its y and weight are not used.
  void predict(const Feed& feed, const Trace& trace, bool include_noise) const;

  Index features() const { return rules_.features; }
  Index rows() const { return rows_; }
  Index waiting() const { return waiting_.count(); }
  bool has_scales() const { return has_scales_; }
  std::optional<Instant> time() const { return has_times_ ? std::optional(time_) : std::nullopt; }
  double weight() const;
  double dof() const;
  double noise_variance() const;
  Vector coef() const;
  double intercept() const;
  Matrix estimates() const;  // [b, w], beside their standard deviations
  double half_life() const;  // only for a stream that chooses it
  Vector drift() const;      // only for a stream that drifts
  Posterior posterior() const;
  const StreamPrior& prior() const;
  const StreamOptions& options() const { return options_; }
  RowRules rules() const {
    return {rules_.features, rules_.largest_value, rules_.skips_missing, matcher()};
  }
  const Matcher* matcher() const { return matcher_ ? &*matcher_ : nullptr; }
  // Returns the mean and the std of y, for a row with this spread.
  std::pair<double, double> mean_and_std(const Forecast& forecast, double spread = 1) const;
  const Engine& engine() const { return engine_; }

  // Each warning is given once. The bias is costly to look for, and the first rows of smooth
  // features have it for a moment. So after a single row it is looked for only now and then, and a
  // caller who reads the coefficients asks for it.
  StreamWarning take_warning(bool after_one_row);
  StreamWarning take_bias_warning() const;
  StreamWarning take_engine_warning();  // any other warning, however often it has been given

  // Whether any row can be read or worked out from the saved fields, after `erase_unneeded_rows`.
  bool holds_rows() const;
  // Erases every trace of a row that no later result depends on. A copy does this to be saved.
  void erase_unneeded_rows();

  void restore();  // after loading the fields: checks them
  template <class Archive>
  void fields(Archive& field) {
    field("options", options_);
    if constexpr (Archive::kLoads) *this = Stream(options_);
    learned_fields(field);
  }
  // The fields in which streams of the same options differ.
  template <class Archive>
  void learned_fields(Archive& field) {
    std::visit([&](auto& engine) { engine.fields(field); }, engine_);
    field("warnings_given", warnings_given_);
    const auto* const recursion = std::get_if<Recursion>(&engine_);
    field("rows_given", rows_, recursion ? recursion->fit().rows : 0);
    field("has_scales", has_scales_, false);
    field("has_times", has_times_, false);
    field("time", time_, {});
    field("waiting", waiting_, {});
    if (matcher_) field("family", *matcher_);
  }

 private:
  explicit Stream(const StreamOptions& options);  // chooses the parts, and leaves them empty
  void prepare();
  template <class Visit>
  decltype(auto) with_engine(Visit visit) const {
    return std::visit(visit, engine_);
  }
  static Index bit_of(StreamWarning warning) { return Index{1} << static_cast<int>(warning); }
  bool is_new(StreamWarning warning) const;

  // These are defined in feed.cpp, as is everything else that takes rows.
  bool needs_trial(const CheckedRows& rows, const Delay& delay) const;
  Forecast take_known(const CheckedRows& rows, const Delay& delay, const Trace* trace);
  template <class SomeEngine>
  Forecast learn(SomeEngine& engine, const Row& row, const Trace* trace);
  void rescale_deviations(double* deviations) const;
  Forecast shown(Forecast forecast) const;
  double shown_spread(double spread) const { return matcher_ ? 0 : spread; }
  template <class Foresee>
  Forecast forecast_unseen(const CheckedRows& row, Foresee foresee) const;
  void take_stage(const Feed& feed, const Stage& stage, const Trace& trace, bool may_overflow);
  void smooth(const Feed& feed, const Stream& after, const Trace& trace) const;
  Forecast take_late(const CheckedRows& row, const Delay& delay, const Trace* trace);
  template <class Work>
  void change_a_copy(Work work);
  template <class Visit>
  void for_each_run(const Feed& feed, const Stage& stage, Visit visit,
                    const Trace* trace = nullptr) const;
  [[noreturn]] void refuse_overflow() const;

  StreamOptions options_;
  Engine engine_;
  std::optional<Matcher> matcher_;  // if there is a family
  mutable Index warnings_given_ = 0;
  Index rows_ = 0;
  bool has_scales_ = false, has_times_ = false;  // some row has come with one
  Instant time_;                                 // of the last such row
  RecentRows waiting_;                           // the rows whose labels are not yet known

  bool has_vast_waiting_ = true;  // a waiting row may overflow, so it is learned on a copy
  RowRules rules_;
  Buffer padded_, late_;  // room for a lone row, and for one that has waited
};

}  // namespace bayeslin
