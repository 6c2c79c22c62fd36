// What one row does to a stream's fit. It is compiled for each form, kind of forgetting and shape.
#pragma once

#include <utility>

#include "core/base/parallel.hpp"
#include "core/kernels/simd.hpp"
#include "core/stream/fit.hpp"
#include "core/stream/redundancy.hpp"
#include "core/stream/scratch.hpp"

namespace bayeslin {

template <class Form, class Forgetting, class KnownShape>
class Updater {
 public:
  using Shape = KnownShape;
  static constexpr bool kFades = Forgetting::kFades;
  static constexpr bool kAgesByRows = kFades && !Forgetting::kKeepsTime;

  Updater(StreamFit& fit, Form& form, Forgetting& forgetting, StreamScratch& scratch)
      : fit_(fit), form_(form), forgetting_(forgetting), scratch_(scratch) {}

  const StreamFit& fit() const { return fit_; }
  const Form& form() const { return form_; }

  // Returns this updater for any size, to do rare work that is not worth compiling for each.
  Updater<Form, Forgetting, typename Shape::AnySize> any_size() const {
    return {fit_, form_, forgetting_, scratch_};
  }

  // Learns from a new row, padded as a Buffer is, and returns the forecast made before it.
  BAYESLIN_INLINE Forecast step(const Row& given) {
    // GCC copies a whole Row through memory, and the load then waits for the stores to finish.
    const auto weighing = [&](double weight) BAYESLIN_INLINE_LAMBDA {
      return Row{
          given.x, given.y, weight, given.spread, {given.time.seconds, given.time.nanoseconds}};
    };
    Row row = weighing(given.precision() < RunningMean::kLightest ? 0 : given.weight);
    Row aged = weighing(row.weight);
    forgetting_.arrive(*this, aged);
    if (aged.precision() < RunningMean::kLightest) aged.weight = row.weight = 0;
    const Forecast forecast = learn(aged);
    forgetting_.keep(*this, row);
    return forecast;
  }

  // Adds a row, or with a negative weight takes one out. Returns the forecast's mean and leverage.
  BAYESLIN_INLINE Step take_row(const Row& row) {
    const double *const x = row.x, weight = row.precision();
    double y = row.y;
    double* const centred = scratch_.centred.data();
    std::conditional_t<Form::kUsesUpRows, double*, const double*> taken = centred;
    double base = 0, level = 0;
    if (fit_.has_intercept) {
      base = 1 / fit_.mean.weight;
      level = fit_.mean.level();
      y = fit_.mean.template centre_row<Shape>(x, y, weight, centred);
    } else if constexpr (Form::kUsesUpRows) {
      for (Index j = 0; j < end(); j += kWidth) simd::store(centred + j, simd::load<kWidth>(x + j));
    } else {
      taken = x;
    }
    fit_.mean.weight += weight;
    fit_.count += row.weight;

    const double variance = (weight == 1 ? 1 : 1 / weight) + base;  // a division holds up the row
    // Under known noise, the residuals still serve to tell a weak prior's bias from rounding.
    const bool counts_dof = !fit_.noise.known || (fit_.weak.is_in_use && !fit_.has_family);
    const bool may_solve = counts_dof && does_prior_matter();
    const Step step = form_.template absorb<Shape>(taken, y, variance);
    follow_variances(variance + step.leverage);
    // A window watches the objective too, to notice an outlier in y leaving.
    if (counts_dof || Forgetting::kTakesRowsOut) {
      const double total = variance + step.leverage;
      fit_.noise.add_error(y - step.fitted, total);
      fit_.noise.spare_weight += row.weight;
      if (may_solve && has_moved_prior(total)) any_size().look_at_prior(total);
    }
    return {level + step.fitted, base + step.leverage};
  }

  // Multiplies the weight of every row so far, and of the prior, by `decay`.
  BAYESLIN_INLINE void fade(double decay) {
    using namespace simd;
    double* const held = fit_.prior.held.data();
    form_.template discount<Shape>(1 / decay);
    for (Index j = 0; j < end(); j += kWidth)
      store(held + j, multiply(load<kWidth>(held + j), splat<kWidth>(decay)));
    fit_.mean.fade(decay);
    fit_.count *= decay;
    if (scratch_.variances.is_on) scratch_.variances.grow(1 / decay);
    fit_.noise.fade(decay);
  }

  // Brings row r of the prior back to its full weight.
  BAYESLIN_INLINE void top_up(Index r) { any_size().absorb_prior_row(r); }

  // Puts back the share of the level's prior that has just faded.
  BAYESLIN_INLINE void top_up_level(double share) {
    if (fit_.prior.level.weight > 0) any_size().absorb_level(share * fit_.prior.level.weight);
  }

  // Starts again from the prior, and learns from the stored rows.
  EIGEN_DONT_INLINE void replay(const RecentRows& rows) {
    fit_.forget_all(rows);
    fit_.rows -= rows.count();
    const bool was_on = std::exchange(scratch_.variances.is_on, false);
    for (Index i = 0; i < rows.count(); ++i) {
      if (fit_.features() > 256 || i % 1024 == 1023) poll_interrupt();
      forgetting_.revisit(*this, rows, i);
      learn(padded(rows[i]));
    }
    forgetting_.revisit(*this, rows, rows.count());
    scratch_.variances.is_on = was_on;
    scratch_.variances.is_stale = true;
  }

  // Copies a stored row's features to padded memory, which take_row needs.
  BAYESLIN_INLINE Row padded(Row row) {
    std::copy_n(row.x, fit_.features(), scratch_.stored.data());
    row.x = scratch_.stored.data();
    return row;
  }

 private:
  template <class, class, class>
  friend class Updater;

  static constexpr int kWidth = Shape::kWidth;
  Index end() const { return Shape::end(fit_.features()); }

  BAYESLIN_INLINE Forecast learn(const Row& row) {
    const double *const x = row.x, weight = row.weight;
    Forecast forecast{0, kInfinity, fit_.noise_variance(), fit_.noise.dof()};
    if (weight == 0) forecast = forecast_without_rounding(fit_, x, scratch_.centred.data());
    forgetting_.before_row(*this);
    if (weight > 0 && fit_.has_intercept && fit_.mean.weight == 0) {
      // Under a flat intercept, the first row only sets the means.
      forecast.mean = fit_.forecast(x, scratch_.centred.data()).mean;
      fit_.mean.start_at(x, row.y, row.precision());
      fit_.count = weight;
      fit_.noise.spare_weight += weight - 1;
      fit_.noise.note_target(row.y);
    } else if (weight > 0) {
      WeakPrior& weak = fit_.weak;
      const double* const mean = fit_.mean.x_origin.data();
      const bool is_foreseen = has_free_direction();
      if (is_foreseen)
        forecast.mean = forecast_without_rounding(fit_, x, scratch_.centred.data()).mean;
      if (kFades && weak.is_in_use && fit_.rows % WeakPrior::kRowsBetweenFollows == 0)
        weak.template follow<Shape>(fit_.prior, x, mean, fit_.has_intercept);
      const bool is_surprising = weak.is_in_use && weak.template watch<Shape, kFades>(x, mean);
      const bool is_bounded = !is_surprising || any_size().meet_surprise(x);
      const Step step = take_row(row);
      fit_.noise.note_target(row.y);
      if (!is_foreseen) forecast.mean = step.fitted;
      if (is_bounded) forecast.leverage = forgetting_.leverage_before(step.leverage);
    }
    forgetting_.after_row(*this);
    ++fit_.rows;
    return forecast;
  }

  // Whether some features are redundant, so that a step's fitted value may hold their rounding.
  // Sherman-Morrison's prior is strong enough to keep that out.
  BAYESLIN_INLINE bool has_free_direction() const {
    constexpr double kMuchOfOne = 0.1;
    return std::is_same_v<Form, SquareRoot> && fit_.weak.is_in_use && !fit_.has_family &&
           form_.template share_of<Shape>(fit_.prior.held.data()) > kMuchOfOne;
  }

  // Once the rows swamp the prior, its penalty needs only an occasional look.
  static constexpr double kNegligibleShare = 1e-9;
  BAYESLIN_INLINE bool is_look_due() const {
    constexpr double kFewDof = 16;
    constexpr Index kRowsBetweenLooks = 64;
    return fit_.noise.spare_weight < kFewDof || fit_.rows % kRowsBetweenLooks == 0 ||
           fit_.prior.rows.size() > 0;
  }
  BAYESLIN_INLINE bool does_prior_matter() const {
    return is_look_due() ||
           form_.template share_of<Shape>(fit_.prior.held.data()) > kNegligibleShare;
  }

  // Whether the last row changed the penalty. The prior always matters to an idle or redundant
  // feature, but rows do not move that feature's coefficient.
  BAYESLIN_INLINE bool has_moved_prior(double variance) const {
    const double moved =
        std::abs(variance) * form_.template share_of_gain<Shape>(fit_.prior.held.data());
    return is_look_due() ||
           moved * std::max(fit_.count, 1.0) >
               kNegligibleShare / 100;  // a single row can fall this far below the mean
  }

  // Counts the share of the last row, whose forecast had this variance, that went on learning
  // coefficients. Each time that the rows have doubled, it also keeps the prior above rounding.
  EIGEN_DONT_INLINE void look_at_prior(double variance) {
    fit_.noise.spare_weight -= std::min(1.0, variance * measure_prior());
    if ((fit_.rows & (fit_.rows - 1)) != 0 || !outweigh_rounding(fit_)) return;
    for (Index r = 0; r < fit_.features(); ++r) absorb_prior_row(r);
  }

  // Brings the penalty up to date. Returns gᵀPg for the last gain g: times the forecast's variance,
  // that is the share of the row that went on learning coefficients.
  EIGEN_DONT_INLINE double measure_prior() {
    double *const coef = scratch_.coef.data(), *const gain = scratch_.gain.data();
    form_.solve(coef, gain);
    fit_.noise.set_penalty(fit_.prior.penalty(coef, coef));
    return fit_.prior.quadratic(gain, coef);
  }

  // Strengthens the prior of each feature whose step was a surprise. Returns false if a feature
  // moves for the first time.
  EIGEN_DONT_INLINE bool meet_surprise(const double* x) {
    bool is_bounded = true;
    for (Index j = 0; j < fit_.features(); ++j) {
      const auto change = fit_.weak.meet(fit_.prior, j, std::abs(x[j] - fit_.mean.x_origin[j]));
      if (change == WeakPrior::Change::top_up) top_up(j);
      if (change != WeakPrior::Change::open) continue;
      form_.open(j, fit_.prior.held[j]);
      scratch_.variances.is_stale = true;
      is_bounded = false;
    }
    return is_bounded;
  }

  EIGEN_DONT_INLINE void absorb_prior_row(Index r) {
    StreamPrior& prior = fit_.prior;
    const double missing = prior.wanted[r] - prior.held[r];
    if (!(missing > kTiny)) return;
    const bool must_solve = !fit_.noise.known && does_prior_matter();
    scratch_.centred.clear();
    const double target = prior.pseudo_row(r, scratch_.centred.data());
    const Step step = form_.template absorb<Shape>(scratch_.centred.data(), target, 1 / missing, r);
    follow_variances(1 / missing + step.leverage);
    prior.held[r] = prior.wanted[r];
    const double added = fit_.noise.add_error(target - step.fitted, 1 / missing + step.leverage);
    fit_.noise.set_penalty(fit_.noise.penalty + added);
    if (must_solve) measure_prior();
  }

  EIGEN_DONT_INLINE void absorb_level(double weight) {
    if (!(weight > RunningMean::kLightest)) return;
    const LevelPrior& level = fit_.prior.level;
    const double variance = 1 / weight + 1 / fit_.mean.weight;
    double* const centred = scratch_.centred.data();
    const double y = fit_.mean.centre_prior_row(level.x.data(), level.y, weight, centred);
    fit_.mean.weight += weight;
    const Step step = form_.template absorb<Shape>(centred, y, variance);
    follow_variances(variance + step.leverage);
    fit_.noise.add_error(y - step.fitted, variance + step.leverage);
  }

  // Updates the coefficients' variances after a row whose forecast had this variance.
  BAYESLIN_INLINE void follow_variances(double variance) {
    if (scratch_.variances.is_on) any_size().lower_variances(variance);
  }
  EIGEN_DONT_INLINE void lower_variances(double variance) {
    form_.solve(scratch_.coef.data(), scratch_.gain.data());
    scratch_.variances.lower(scratch_.gain.data(), variance);
  }

  StreamFit& fit_;
  Form& form_;
  Forgetting& forgetting_;
  StreamScratch& scratch_;
};

}  // namespace bayeslin
