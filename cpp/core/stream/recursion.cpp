#include "core/stream/recursion.hpp"

#include "core/kernels/vectors.hpp"

namespace bayeslin {

Recursion::Forgetting Recursion::forgetting_for(const StreamOptions& options) {
  require_intact(!options.sherman_morrison || !(options.window || options.needs_times()),
                 "the stream's options");
  if (options.window) return Window(*options.window);
  if (options.half_life) return Decay(*options.half_life);
  if (options.clock_window) return ClockWindow(*options.clock_window);
  if (options.clock_half_life) return ClockDecay(*options.clock_half_life);
  return NoForgetting();
}

Recursion::Recursion(const StreamOptions& options)
    : fit_(options), forgetting_(forgetting_for(options)) {}

void Recursion::start_from(const Beliefs& beliefs) {
  fit_.start_from(beliefs);
  start();
}

void Recursion::start_from(const Posterior& posterior, const StreamPrior* earlier, const Vector&) {
  fit_.start_from(posterior, earlier);
  start();
}

void Recursion::start() {
  std::visit([&](auto& kind) { kind.start(fit_); }, forgetting_);
  reset_scratch();
}

void Recursion::reset_scratch() {
  scratch_ = StreamScratch(fit_.features());
  scratch_.last_row = fit_.mean.x_origin;
}

bool Recursion::holds_rows() const {
  return fit_.holds_rows() ||
         std::visit([](const auto& kind) { return kind.holds_rows(); }, forgetting_);
}

void Recursion::erase_unneeded_rows() {
  fit_.erase_unneeded_rows();
  std::visit([](auto& kind) { kind.erase_unneeded_rows(); }, forgetting_);
}

void Recursion::widen(const Sources& sources, const Beliefs& beliefs) {
  fit_.widen(sources, beliefs.penalty);
  std::visit([&](auto& kind) { kind.widen(sources); }, forgetting_);
  reset_scratch();
}

void Recursion::restore() {
  fit_.restore();
  std::visit([&](auto& kind) { kind.restore(fit_); }, forgetting_);
  if (scratch_.last_row.size() != fit_.features()) reset_scratch();
  scratch_.variances.is_on = false;
}

// Forgetting by clock time moves on to this row's time, so the waiting rows will arrive aged.
// Forgetting by a count of rows does nothing until they arrive.
Forecast Recursion::foresee(const CheckedRows& row, Index) {
  if (!std::visit([](const auto& kind) { return kind.kKeepsTime; }, forgetting_))
    return forecast_without_rounding(fit_, row.x, scratch_.centred.data());
  const double nothing = 0;
  CheckedRows weightless = row;
  weightless.weights = &nothing;
  return advance(weightless, nullptr);
}

// Rows can overflow a forecast when they are vast beside earlier ones, or when the covariance has
// lost its digits.
bool Recursion::may_overflow(double squares) const {
  const ShermanMorrison* const covariance = fit_.covariance();
  return squares + squared_norm(fit_.mean.x_origin.data(), fit_.features()) + fit_.noise.objective >
             kVastSquare ||
         (covariance && (fit_.has_lost_accuracy() || covariance->largest_variance() > kVastSquare));
}

Index Recursion::replay_due(Index rows) const {
  return std::visit([&](const auto& kind) { return kind.replay_due(rows); }, forgetting_);
}

Index Recursion::stored_rows() const {
  return std::visit([](const auto& kind) { return kind.capacity(); }, forgetting_);
}

Vector Recursion::coef() const {
  Vector found = fit_.coef();
  if (may_be_redundant(fit_)) remove_rounding(fit_, found);
  return found;
}

LinearFunction Recursion::mean_function() const {
  return {fit_.mean.centre(), coef(), Vector::Constant(1, fit_.mean.level())};
}

double Recursion::intercept() const {
  return intercept_through(fit_.mean.centre(), exact_sum(fit_.mean.y_origin, fit_.mean.y_offset),
                           coef());
}

void Recursion::write_estimates(double* estimates, double* deviations) {
  const Index d = fit_.features();
  const RunningMean& mean = fit_.mean;
  double *const coef = estimates + 1, *const room = scratch_.centred.data();
  std::visit([&](const auto& form) { form.solve(scratch_.coef.data(), scratch_.gain.data()); },
             fit_.form);
  if (may_be_redundant(fit_)) remove_rounding(fit_, scratch_.coef.head(d));
  std::copy_n(scratch_.coef.data(), d, coef);
  estimates[0] = (mean.y_origin - dot(mean.x_origin.data(), coef, d)) +
                 (mean.y_offset - dot(mean.x_offset.data(), coef, d));

  RunningVariances& variances = scratch_.variances;
  if (variances.is_stale || !variances.is_on) {
    variances.values.resize(d);
    for (Index j = 0; j < d; ++j) {
      scratch_.centred.clear();
      room[j] = 1;
      variances.values[j] =
          std::visit([&](const auto& form) { return form.forecast(room).leverage; }, fit_.form);
    }
    variances.peaks = variances.values;
    variances.is_stale = false;
  }
  scratch_.stored.clear();
  deviations[0] = fit_.has_intercept ? fit_.forecast(scratch_.stored.data(), room).variance(0) : 0;
  const double noise = dof() > 0 ? noise_variance() : kInfinity;
  for (Index j = 0; j < d; ++j)
    deviations[j + 1] = variances.values[j] > 0 ? noise * variances.values[j] : kInfinity;
  square_roots(deviations, d + 1, deviations);
}

StreamWarning Recursion::take_warning() {
  if (fit_.has_lost_accuracy()) return StreamWarning::lost_accuracy;
  const bool is_tiny = std::exchange(fit_.weak.has_tiny_feature, false) &&
                       fit_.weak.surprise.head(fit_.features()).minCoeff() == 0;
  return is_tiny ? StreamWarning::tiny_feature : StreamWarning::none;
}

bool Recursion::is_biased() const {
  const bool fades = std::visit([](const auto& kind) { return kind.kFades; }, forgetting_);
  return is_biased_by_weak_prior(fit_, fades ? scratch_.last_row.data() : nullptr);
}

}  // namespace bayeslin
