// Setting a stream up and reading it. Rows come in by feed.cpp.
#include "core/stream/stream.hpp"

#include <utility>

#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/stream/redundancy.hpp"

namespace bayeslin {

Stream::Stream(const StreamOptions& options) : options_(options) {
  require_intact(options.ways_to_forget() <= 1, "the stream's options");
  if (options.family != 0) matcher_.emplace(options);
  if (options.chooses_half_life) {
    engine_ = Mixture(options);
  } else if (options.drifts) {
    engine_ = Drift(options);
  } else {
    engine_ = Recursion(options);
  }
}

Stream::Stream(const Beliefs& beliefs, const StreamOptions& options) : Stream(options) {
  require_intact(beliefs.level.is_intact(beliefs.penalty.size()), "the stream's prior");
  std::visit([&](auto& engine) { engine.start_from(beliefs); }, engine_);
  prepare();
}

Stream::Stream(const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options,
               const Vector& drift)
    : Stream(options) {
  if (options.fit_intercept != posterior.has_intercept ||
      (prior && prior->size() != posterior.features()))
    refuse("this stream cannot start from a posterior");
  if (posterior.features() == 0)
    refuse(
        "this posterior has no features, so it cannot go on learning. Fit again on all the rows");
  std::visit([&](auto& engine) { engine.start_from(posterior, prior, drift); }, engine_);
  has_scales_ = posterior.scaling && !matcher_;
  if (matcher_) matcher_->start_from(posterior.prior.noise, weight());
  prepare();
}

Stream Stream::widened(const Sources& sources, const Beliefs& beliefs) const {
  Index kept = 0;
  for (const Index source : sources) require_intact(source < 0 || source == kept++, "the growth");
  require_intact(kept == features() && beliefs.penalty.size() == length(sources), "the growth");
  Stream wider = *this;
  std::visit([&](auto& engine) { engine.widen(sources, beliefs); }, wider.engine_);
  wider.waiting_.widen(sources);
  wider.prepare();
  return wider;
}

bool Stream::holds_rows() const {
  return waiting() > 0 || with_engine([](const auto& engine) { return engine.holds_rows(); });
}

void Stream::erase_unneeded_rows() {
  waiting_.erase_dropped();
  std::visit([](auto& engine) { engine.erase_unneeded_rows(); }, engine_);
}

void Stream::restore() {
  std::visit([](auto& engine) { engine.restore(); }, engine_);
  require_intact(rows_ >= 0 && rows_ < RecentRows::kUnlimited && time_.is_finite(),
                 "the stream's state");
  if (matcher_) matcher_->restore();
  has_vast_waiting_ = true;
  prepare();
}

void Stream::prepare() {
  rules_ = {prior().size(), prior().largest_value(), options_.skips_missing};
  if (padded_.size() != rules_.stride()) padded_ = Buffer(rules_.stride());
  if (waiting_.room() == 0 && waiting_.count() == 0) waiting_ = RecentRows(0, features());
  waiting_.restore(RecentRows::kUnlimited, features());
}

Forecast Stream::forecast(const double* x, double* scratch) const {
  return shown(
      with_engine([&](const auto& engine) { return engine.forecast(x, waiting(), scratch); }));
}

Forecast Stream::shown(Forecast forecast) const {
  if (matcher_) forecast.noise = forecast.dof = matcher_->dispersion();
  return forecast;
}

std::pair<double, double> Stream::mean_and_std(const Forecast& forecast, double spread) const {
  if (!matcher_) return {forecast.mean, forecast.std(spread)};
  return matcher_->response(forecast.mean, forecast.variance(0), forecast.dof, true);
}

void Stream::predict(const Rows& rows, Output means, Output stds, bool include_noise) const {
  const Index d = features();
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but the stream has ", d);
  if (stds.data && include_noise) require_scales(false);
  if (!stds.data && d > 0) {
    return bayeslin::predict(
        rows, with_engine([](const auto& engine) { return engine.mean_function(); }), means);
  }
  // Factoring costs O(d³), which only many rows repay. The other engines' forecasts are not
  // those of a posterior.
  const auto* const recursion = std::get_if<Recursion>(&engine_);
  if (rows.rows() > 2 * d + 64 && recursion)
    return posterior().predict(rows, means, stds, include_noise);
  check_rows(rows);
  Buffer room = scratch();
  for (Index i = 0; i < rows.rows(); ++i) {
    poll_interrupt();
    const Forecast at_row = forecast(rows.row(i).data(), room.data());
    if (!std::isfinite(at_row.mean)) refuse("a prediction overflows. Rescale the data");
    means.data[i * means.stride] = at_row.mean;
    if (stds.data) stds.data[i * stds.stride] = at_row.std(include_noise);
  }
  if (recursion && may_be_redundant(recursion->fit())) predict(rows, means, {}, include_noise);
}

double Stream::weight() const {
  return with_engine([](const auto& engine) { return engine.weight(); });
}

double Stream::dof() const {
  return with_engine([](const auto& engine) { return engine.dof(); });
}

double Stream::noise_variance() const {
  return dof() > 0 ? with_engine([](const auto& engine) { return engine.noise_variance(); })
                   : kInfinity;
}

Vector Stream::coef() const {
  return with_engine([](const auto& engine) -> Vector { return engine.mean_function().coef; });
}

double Stream::intercept() const {
  return with_engine([](const auto& engine) { return engine.intercept(); });
}

Matrix Stream::estimates() const {
  Matrix both(features() + 1, 2);  // writing them uses an engine's scratch, hence the copy
  with_engine([&](auto copy) { copy.write_estimates(&both(0, 0), &both(0, 1)); });
  rescale_deviations(&both(0, 1));
  return both;
}

// An engine takes its noise for known, where a family goes on learning its dispersion.
void Stream::rescale_deviations(double* deviations) const {
  if (!matcher_) return;
  Eigen::Map<Vector>(deviations, features() + 1) *=
      std::sqrt(matcher_->dispersion() / *options_.noise);
}

double Stream::half_life() const { return std::get<Mixture>(engine_).half_life(); }

Vector Stream::drift() const { return std::get<Drift>(engine_).drift(); }

Posterior Stream::posterior() const {
  Posterior result = with_engine([](const auto& engine) { return engine.posterior(); });
  if (matcher_) result.prior.noise = matcher_->dispersion();
  if (has_scales_ || matcher_) result.scaling.count = std::max(weight(), kTiny);
  return result;
}

const StreamPrior& Stream::prior() const {
  return with_engine([](const auto& engine) -> const StreamPrior& { return engine.prior(); });
}

bool Stream::is_new(StreamWarning warning) const {
  return (std::exchange(warnings_given_, warnings_given_ | bit_of(warning)) & bit_of(warning)) == 0;
}

StreamWarning Stream::take_bias_warning() const {
  const bool is_biased = (warnings_given_ & bit_of(StreamWarning::prior_matters)) == 0 &&
                         with_engine([](const auto& engine) { return engine.is_biased(); });
  return is_biased && is_new(StreamWarning::prior_matters) ? StreamWarning::prior_matters
                                                           : StreamWarning::none;
}

StreamWarning Stream::take_engine_warning() {
  return std::visit([](auto& engine) { return engine.take_warning(); }, engine_);
}

StreamWarning Stream::take_warning(bool after_one_row) {
  constexpr Index kRowsBetweenLooks = 64;
  const StreamWarning warning = take_engine_warning();
  if (warning != StreamWarning::none && is_new(warning)) return warning;
  return !after_one_row || rows() % kRowsBetweenLooks == 0 ? take_bias_warning()
                                                           : StreamWarning::none;
}

}  // namespace bayeslin
