// Setting a stream up and reading it. Rows come in by feed.cpp.
#include "core/stream/stream.hpp"

#include <utility>

#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/redundancy.hpp"

namespace bayeslin {

Stream::Forgetting Stream::forgetting_for(const StreamOptions& options) {
  require_intact(!options.window || !(options.half_life || options.sherman_morrison),
                 "the stream's options");
  if (options.window) return Window(*options.window);
  if (options.half_life) return Decay(*options.half_life);
  return NoForgetting();
}

Stream::Stream(const StreamOptions& options)
    : options_(options), fit_(options), forgetting_(forgetting_for(options)) {}

Stream::Stream(const Prior& prior, const StreamOptions& options) : Stream(options) {
  fit_.start_from(prior);
  std::visit([&](auto& kind) { kind.start(fit_); }, forgetting_);
  prepare();
}

Stream::Stream(const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options)
    : Stream(options) {
  if (options.fit_intercept != posterior.has_intercept ||
      (prior && prior->size() != posterior.features()))
    refuse("this stream cannot start from a posterior");
  fit_.start_from(posterior, prior);
  std::visit([&](auto& kind) { kind.start(fit_); }, forgetting_);
  prepare();
}

void Stream::restore() {
  fit_.restore();
  std::visit([&](auto& kind) { kind.restore(fit_); }, forgetting_);
  prepare();
}

void Stream::prepare() {
  scratch_ = StreamScratch(features());
  largest_value_ = fit_.prior.largest_value();
}

void Stream::predict(const Rows& rows, Output means, Output stds, bool include_noise) const {
  const Index d = features();
  if (!stds.data) {
    return bayeslin::predict(
        rows, {fit_.mean.centre(), coef(), Vector::Constant(1, fit_.mean.level())}, means);
  }
  // Factoring costs O(d³), which only many rows repay.
  if (rows.rows() > 2 * d + 64) return posterior().predict(rows, means, stds, include_noise);
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but the stream has ", d);
  check_rows(rows);
  Buffer scratch(d);
  for (Index i = 0; i < rows.rows(); ++i) {
    poll_interrupt();
    const Forecast at_row = fit_.forecast(rows.row(i).data(), scratch.data());
    if (!std::isfinite(at_row.mean)) refuse("a prediction overflows. Rescale the data");
    means.data[i * means.stride] = at_row.mean;
    stds.data[i * stds.stride] = at_row.std(include_noise);
  }
  if (may_be_redundant(fit_)) predict(rows, means, {}, include_noise);
}

Vector Stream::coef() const {
  Vector found = fit_.coef();
  if (may_be_redundant(fit_)) remove_drift(fit_, found);
  return found;
}

double Stream::intercept() const {
  return intercept_through(fit_.mean.centre(), exact_sum(fit_.mean.y_origin, fit_.mean.y_offset),
                           coef());
}

void Stream::write_coef(double* coef, double& intercept) {
  const RunningMean& mean = fit_.mean;
  std::visit([&](const auto& form) { form.solve(scratch_.coef.data(), scratch_.gain.data()); },
             fit_.form);
  if (may_be_redundant(fit_)) remove_drift(fit_, scratch_.coef.head(features()));
  std::copy_n(scratch_.coef.data(), features(), coef);
  intercept = (mean.y_origin - dot(mean.x_origin.data(), coef, features())) +
              (mean.y_offset - dot(mean.x_offset.data(), coef, features()));
}

bool Stream::is_new(StreamWarning warning) const {
  return (std::exchange(warnings_given_, warnings_given_ | bit_of(warning)) & bit_of(warning)) == 0;
}

StreamWarning Stream::take_bias_warning() const {
  const bool is_biased =
      (warnings_given_ & bit_of(StreamWarning::prior_matters)) == 0 &&
      is_biased_by_weak_prior(fit_, options_.half_life ? scratch_.given.data() : nullptr);
  return is_biased && is_new(StreamWarning::prior_matters) ? StreamWarning::prior_matters
                                                           : StreamWarning::none;
}

StreamWarning Stream::take_warning(bool after_one_row) {
  constexpr Index kRowsBetweenLooks = 64;
  if (fit_.has_lost_accuracy() && is_new(StreamWarning::lost_accuracy)) {
    return StreamWarning::lost_accuracy;
  }
  if (std::exchange(fit_.weak.has_tiny_feature, false) &&
      fit_.weak.surprise.head(features()).minCoeff() == 0 && is_new(StreamWarning::tiny_feature)) {
    return StreamWarning::tiny_feature;
  }
  return !after_one_row || rows() % kRowsBetweenLooks == 0 ? take_bias_warning()
                                                           : StreamWarning::none;
}

}  // namespace bayeslin
