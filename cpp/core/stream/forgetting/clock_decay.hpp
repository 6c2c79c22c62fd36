// Forgetting by a half-life in clock time: when time passes, all that came earlier loses weight.
//
// A row is forecast from what is left at its time. The prior is put back whenever half of it
// has gone, for the reason that decay.hpp gives. Once the newest row is too faint to matter beside
// even the weak prior, the stream starts afresh, so a gap of any length is safe.
#pragma once

#include "core/stream/forgetting/none.hpp"

namespace bayeslin {

class ClockDecay : public NoForgetting {
 public:
  static constexpr bool kFades = true, kKeepsTime = true;

  explicit ClockDecay(double half_life) : half_life_(half_life) {
    require_intact(half_life >= 1 && half_life < kInfinity, "the stream's options");
  }

  void start(const StreamFit& fit) {
    NoForgetting::start(fit);
    prior_left_ = fit.count > 0 ? kLeastPrior : 1;  // a posterior's prior may have faded already
  }

  template <class Updater>
  BAYESLIN_INLINE void arrive(Updater& updater, Row& row) {
    if (!has_started_) now_ = newest_ = row.time;
    has_started_ = true;
    const double elapsed = row.time.since(now_);
    if (elapsed > 0) {
      now_ = row.time;
      if (now_.since(newest_) <= kLongestGap * half_life_) {
        pass(updater, elapsed);
      } else if (updater.fit().count > 0) {
        start_afresh(updater.any_size());
      }
    } else if (elapsed < 0) {
      row.weight *= -elapsed <= kLongestGap * half_life_ ? std::exp2(elapsed / half_life_) : 0;
    }
    if (row.weight > 0) newest_ = row.time;
  }

  template <class Updater>
  void revisit(Updater& updater, const RecentRows& rows, Index i) {
    if (i == 0) {
      prior_left_ = 1;
    } else {
      pass(updater, (i < rows.count() ? rows[i].time : now_).since(rows[i - 1].time));
    }
  }

  Vector log_decays(const CheckedRows& rows) const {
    const double rate = -std::log(2.0) / half_life_;
    Vector found(rows.count);
    for (Index i = 0; i < rows.count; ++i)
      found[i] = rate * rows.times[i].since(i > 0 ? rows.times[i - 1] : now_);
    return found;
  }

  void restore(const StreamFit& fit) {
    NoForgetting::restore(fit);
    require_intact(now_.is_finite() && newest_.is_finite() && prior_left_ > 0 && prior_left_ <= 1,
                   "the stream's clock");
  }
  template <class Archive>
  void fields(Archive& field) {
    NoForgetting::fields(field);
    field("has_started", has_started_);
    field("now", now_);
    field("newest", newest_);
    field("prior_left", prior_left_);
  }

 private:
  static constexpr double kLongestGap = 128;  // half-lives, which leave 3e-39 of a row
  static constexpr double kLeastPrior = 0.5;

  template <class Updater>
  BAYESLIN_INLINE void pass(Updater& updater, double elapsed) {
    if (!(elapsed > 0)) return;
    if (elapsed != last_elapsed_) last_decay_ = std::exp2(-elapsed / half_life_);
    last_elapsed_ = elapsed;
    updater.fade(last_decay_);
    updater.top_up_level(1 - last_decay_);
    prior_left_ *= last_decay_;
    if (prior_left_ >= kLeastPrior) return;
    for (Index r = 0; r < updater.fit().features(); ++r) updater.top_up(r);
    prior_left_ = 1;
  }

  template <class Updater>
  EIGEN_DONT_INLINE void start_afresh(Updater updater) {
    updater.replay(RecentRows());
    start(updater.fit());
  }

  double half_life_;
  bool has_started_ = false;
  Instant now_, newest_;  // the second is the time of the last row with any weight
  double prior_left_ = 1;
  double last_elapsed_ = 0, last_decay_ = 1;  // even times need one exponential in all
};

}  // namespace bayeslin
