// What one row does to a stream: the forecast, the update, forgetting and the window.
#include "../parallel.hpp"
#include "stream.hpp"

namespace bayeslin {

using namespace simd;

template <class Form, int Panels>
class Stepper {
 public:
  Stepper(Stream& stream, Form& form) : s_(stream), form_(form), padded_(stream.padded()) {}

  Forecast run(const double* x, const double* y, const double* weights, Index count,
               const Trace* trace, Upcoming upcoming) {
    Forecast forecast{};
    const Index lines = ceil_divide(end(), 8);
    Prefetcher prefetcher(upcoming.start ? upcoming.start : x, upcoming.bytes, count * lines);
    for (Index i = 0; i < count; ++i) {
      for (Index line = 0; line < lines; ++line) prefetcher.advance();
      forecast = step(x + i * end(), y[i], weights[i] < kLightest ? 0 : weights[i]);
      if (!trace) continue;
      trace->mean[i] = forecast.mean;
      trace->std[i] = forecast.variance();
      trace->dof[i] = forecast.dof;
      if (trace->coef) write_coef(trace->coef + i * s_.features(), trace->intercept[i]);
    }
    // Square roots are slow, and would hold up the next row.
    if (trace)
      Eigen::Map<Vector>(trace->std, count) = Eigen::Map<Vector>(trace->std, count).cwiseSqrt();
    return forecast;
  }

 private:
  static constexpr bool kUsesUpRows = std::is_same_v<Form, SquareRoot>;
  static constexpr double kLightest = 1e-290;  // a weight whose inverse is still safe
  static constexpr double kLargestSum = 1e307;
  static constexpr double kCollapse = 1e3;

  Index end() const { return Panels > 0 ? Panels * kWidth : padded_; }

  BAYESLIN_INLINE Forecast step(const double* x, double y, double weight) {
    const Forecast forecast = learn(x, y, weight);
    if (s_.recent_.capacity() > 0) remember(x, y, weight);
    return forecast;
  }

  // The whole step, but for the stored rows. The forecast is that of the state before it.
  BAYESLIN_INLINE Forecast learn(const double* x, double y, double weight) {
    Forecast forecast{0, kInfinity, s_.noise(), s_.dof()};
    if (weight == 0) forecast = s_.forecast(x, s_.work_.data());
    if (s_.period_ > 0) discount();
    if (weight > 0 && s_.options_.fit_intercept && s_.weight_ == 0) {
      forecast.mean = take_first_row(x, y, weight);
    } else if (weight > 0) {
      const bool is_bounded = !s_.has_weak_ || watch_steps(x);
      const Step step = take_row(x, y, weight);
      forecast.mean = step.fitted;
      if (is_bounded) forecast.leverage = s_.decay_ * step.leverage;
    }
    if (s_.period_ > 0) restore_prior();
    ++s_.rows_;
    return forecast;
  }

  // Under a flat intercept, the first row only sets the means.
  EIGEN_DONT_INLINE double take_first_row(const double* x, double y, double weight) {
    const double mean = s_.forecast(x, s_.work_.data()).mean;
    std::copy_n(x, s_.features(), s_.x_origin_.data());
    s_.x_offset_.clear();
    s_.y_origin_ = y;
    s_.y_offset_ = 0;
    s_.weight_ = weight;
    s_.dof_ += weight - 1;
    return mean;
  }

  // Adds a row, or with a negative weight takes one out. Returns the forecast's mean and leverage.
  BAYESLIN_INLINE Step take_row(const double* x, double y, double weight) {
    double* const centred = s_.work_.data();
    std::conditional_t<kUsesUpRows, double*, const double*> taken = centred;
    double base = 0, level = 0;
    if (s_.options_.fit_intercept) {
      // The scatter grows by δδᵀ / (1 / ω + 1 / W), where δ is the row less the mean before it.
      double *const origin = s_.x_origin_.data(), *const offset = s_.x_offset_.data();
      const double back = -s_.weight_ / (s_.weight_ + weight);
      for (Index j = 0; j < end(); j += kWidth) {
        const Pack row = load(x + j);
        const Pack delta = subtract(subtract(row, load(origin + j)), load(offset + j));
        store(centred + j, delta);
        store(origin + j, row);
        store(offset + j, multiply(delta, splat(back)));
      }
      base = 1 / s_.weight_;
      level = s_.y_origin_ + s_.y_offset_;
      const double delta = (y - s_.y_origin_) - s_.y_offset_;
      s_.y_origin_ = y;
      s_.y_offset_ = delta * back;
      y = delta;
    } else if constexpr (kUsesUpRows) {
      for (Index j = 0; j < end(); j += kWidth) store(centred + j, load(x + j));
    } else {
      taken = x;
    }
    s_.weight_ += weight;

    const double variance = (weight == 1 ? 1 : 1 / weight) + base;  // a division holds up the row
    // Under known noise the degrees of freedom still show whether a weak prior is biasing the fit.
    const bool counts_dof = s_.options_.noise == 0 || s_.has_weak_;
    const bool must_solve = counts_dof && does_prior_matter();
    const Step step = form_.template absorb<Panels>(taken, y, variance);
    // A window watches the objective too, to notice an outlier in y leaving.
    if (counts_dof || s_.options_.window > 0) {
      const double error = y - step.fitted, total = variance + step.leverage;
      add_to_objective(error, total);
      s_.dof_ += weight;
      if (must_solve) s_.dof_ -= std::min(1.0, total * measure_prior());
    }
    return {level + step.fitted, base + step.leverage};
  }

  // Only a covariance that has lost all accuracy, and has said so, comes near the cap.
  BAYESLIN_INLINE double add_to_objective(double error, double variance) {
    const double added = std::min(kLargestSum, error * (error / variance));
    s_.objective_ = std::min(kLargestSum, s_.objective_ + added);
    return added;
  }

  // Once the rows swamp the prior, its penalty needs only an occasional look.
  BAYESLIN_INLINE bool does_prior_matter() const {
    return s_.dof_ < 16 || s_.rows_ % 64 == 0 || s_.prior_.rows.size() > 0 ||
           form_.template share_of<Panels>(s_.prior_.held.data()) > 1e-9;
  }

  // Brings the penalty up to date. Returns gᵀPg for the last gain g: times the forecast's variance,
  // that is the share of the row that went on learning coefficients.
  EIGEN_DONT_INLINE double measure_prior() {
    form_.solve(s_.coef_.data(), s_.gain_.data());
    s_.penalty_ = std::min(kLargestSum, s_.prior_.penalty(s_.coef_.data(), s_.coef_.data()));
    return s_.prior_.quadratic(s_.gain_.data(), s_.coef_.data());
  }

  void write_coef(double* coef, double& intercept) {
    const Index d = s_.features();
    form_.solve(s_.coef_.data(), s_.gain_.data());
    std::copy_n(s_.coef_.data(), d, coef);
    intercept = (s_.y_origin_ - s_.x_origin_.head(d).dot(s_.coef_.head(d))) +
                (s_.y_offset_ - s_.x_offset_.head(d).dot(s_.coef_.head(d)));
  }

  // The weak prior.

  // Returns false if a feature moves for the first time. Under forgetting, the weak prior follows
  // the size of the steps by at most a tenth a row, so that it tracks their median.
  BAYESLIN_INLINE bool watch_steps(const double* x) {
    const double *const origin = s_.x_origin_.data(), *const is_weak = s_.prior_.is_weak.data();
    double *const wanted = s_.prior_.wanted.data(), *const surprise = s_.surprise_.data();
    Pack excess = zero();
    for (Index j = 0; j < end(); j += kWidth) {
      const Pack step = abs(subtract(load(x + j), load(origin + j)));
      excess = max(excess, subtract(step, load(surprise + j)));
      if (s_.period_ == 0) continue;
      const Pack old = load(wanted + j),
                 seen = multiply(multiply(step, step), splat(s_.prior_.share));
      const Pack moved = min(max(seen, multiply(old, splat(1 / 1.1))), multiply(old, splat(1.1)));
      const Pack counts = multiply(step, load(is_weak + j));
      store(wanted + j, where_less(splat(StreamPrior::kSmallestStep), counts, moved, old));
    }
    return largest(excess) <= 0 || meet_surprise(x);
  }

  EIGEN_DONT_INLINE bool meet_surprise(const double* x) {
    bool is_bounded = true;
    for (Index j = 0; j < s_.features(); ++j) {
      const double step = std::abs(x[j] - s_.x_origin_[j]), held = s_.prior_.held[j];
      if (step <= s_.surprise_[j]) continue;
      if (step < StreamPrior::kSmallestStep) {
        s_.has_tiny_feature_ = true;
      } else if (s_.surprise_[j] == 0) {
        s_.set_weak_prior(j, step);
        form_.open(j, s_.prior_.held[j]);
        s_.least_inverse_pivots_[j] = 1 / s_.prior_.held[j];
        is_bounded = false;
      } else {
        // A vast step would overflow against the old prior. The new one is still negligible.
        const double wanted = s_.prior_.wanted[j];
        s_.set_weak_prior(j, 1e-10 * step);
        s_.prior_.held[j] = held;
        s_.prior_.wanted[j] = std::max(wanted, s_.prior_.wanted[j]);
        top_up(j);
      }
    }
    return is_bounded;
  }

  // Forgetting.

  BAYESLIN_INLINE void discount() {
    const double decay = s_.decay_;
    double* const held = s_.prior_.held.data();
    form_.template discount<Panels>(1 / decay);
    for (Index j = 0; j < end(); j += kWidth)
      store(held + j, multiply(load(held + j), splat(decay)));
    s_.weight_ = s_.weight_ * decay < kLightest ? 0 : s_.weight_ * decay;
    s_.objective_ *= decay;
    s_.penalty_ *= decay;
    s_.dof_ *= decay;
  }

  // Each row of the prior is put back once a half-life, and they take turns.
  BAYESLIN_INLINE void restore_prior() {
    const Index stride = s_.is_prior_overdue_ ? 1 : s_.period_;
    for (Index r = s_.rows_ % stride; r < s_.features(); r += stride) top_up(r);
    s_.is_prior_overdue_ = false;
  }

  EIGEN_DONT_INLINE void top_up(Index r) {
    const double missing = s_.prior_.wanted[r] - s_.prior_.held[r];
    if (!(missing > 1e-300)) return;
    const bool must_solve = s_.options_.noise == 0 && does_prior_matter();
    s_.work_.clear();
    const double target = s_.prior_.pseudo_row(r, s_.work_.data());
    const Step step = form_.template absorb<0>(s_.work_.data(), target, 1 / missing, r);

    s_.prior_.held[r] = s_.prior_.wanted[r];
    const double added = add_to_objective(target - step.fitted, 1 / missing + step.leverage);
    s_.penalty_ = std::min(kLargestSum, s_.penalty_ + added);
    if (must_solve) measure_prior();
  }

  // The stored rows.

  const double* stored(Index i) {
    std::copy_n(s_.recent_.row(i), s_.features(), s_.stored_row_.data());
    return s_.stored_row_.data();
  }

  EIGEN_DONT_INLINE void remember(const double* x, double y, double weight) {
    RecentRows& recent = s_.recent_;
    const Index d = s_.features();
    if (s_.options_.window == 0) {
      if (weight == 0 && s_.period_ == 0) return;
      recent.push(x, y, weight);
      rebuild();
      if (recent.count() == recent.capacity()) recent = RecentRows(0, d);
      return;
    }
    bool is_sound = !s_.has_weak_ || s_.rows_ > Stream::kWarmUp;
    note_peaks();
    if (recent.count() == recent.capacity()) {
      const double* oldest = recent.row(0);
      is_sound = is_sound && ++s_.rows_since_rebuild_ < recent.capacity() &&
                 take_out(stored(0), oldest[d], oldest[d + 1]);
    }
    recent.push(x, y, weight);
    if (!is_sound) rebuild();
  }

  void note_peaks() {
    if constexpr (std::is_same_v<Form, SquareRoot>) {
      double* const least = s_.least_inverse_pivots_.data();
      const double* const inverse = form_.inverse_pivots().data();
      for (Index j = 0; j < end(); j += kWidth)
        store(least + j, min(load(least + j), load(inverse + j)));
      s_.peak_weight_ = std::max(s_.peak_weight_, s_.weight_);
      s_.peak_objective_ = std::max(s_.peak_objective_, s_.objective_);
    }
  }

  // Returns false if too much cancelled: an outlier has left, and its rounding errors have not.
  bool take_out(const double* x, double y, double weight) {
    if (weight == 0) return true;
    if (!(kCollapse * (s_.weight_ - weight) > s_.peak_weight_)) return false;
    const Step step = take_row(x, y, -weight);
    bool is_sound = std::isfinite(step.fitted) && kCollapse * s_.objective_ >= s_.peak_objective_;
    if constexpr (std::is_same_v<Form, SquareRoot>) {
      const auto inverse = form_.inverse_pivots().head(s_.features()).array();
      is_sound =
          is_sound && (inverse >= 0 &&
                       inverse <= kCollapse * s_.least_inverse_pivots_.head(s_.features()).array())
                          .all();
    }
    return is_sound;
  }

  // Starts again from the prior, and replays the stored rows.
  EIGEN_DONT_INLINE void rebuild() {
    const Index d = s_.features(), count = s_.recent_.count();
    const Uninterrupted in_place(!s_.is_copy_);
    s_.forget_rows();
    s_.rows_ -= count;
    for (Index i = 0; i < count; ++i) {
      if (d > 256 || i % 1024 == 1023) poll_interrupt();
      learn(stored(i), s_.recent_.row(i)[d], s_.recent_.row(i)[d + 1]);
    }
    s_.rows_since_rebuild_ = 0;
    note_peaks();
  }

  Stream& s_;
  Form& form_;
  const Index padded_;
};

Forecast Stream::advance(const double* x, const double* y, const double* weights, Index count,
                         const Trace* trace, Upcoming upcoming) {
  const auto run = [&](auto& form) {
    using Form = std::remove_reference_t<decltype(form)>;
    const auto with = [&](auto panels) {
      return Stepper<Form, panels()>(*this, form).run(x, y, weights, count, trace, upcoming);
    };
    switch (padded() / kWidth) {
      case 1:
        return with(std::integral_constant<int, 1>());
      case 2:
        return with(std::integral_constant<int, 2>());
      case 3:
        return with(std::integral_constant<int, 3>());
      case 4:
        return with(std::integral_constant<int, 4>());
      case 8:
        return with(std::integral_constant<int, 8>());
      default:
        return with(std::integral_constant<int, 0>());
    }
  };
  return options_.sherman_morrison ? run(covariance_) : run(factor_);
}

}  // namespace bayeslin
