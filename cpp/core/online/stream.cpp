// Setting a stream up and reading it. Rows come in by feed.cpp, and stepper.cpp takes each one.
#include "stream.hpp"

#include <utility>

#include "../checks.hpp"
#include "../kernels/householder.hpp"
#include "../linalg.hpp"
#include "../parallel.hpp"

namespace bayeslin {
namespace {

// Sherman-Morrison loses the digits by which the first rows outweigh the prior.
double weak_share(const StreamOptions& options) { return options.sherman_morrison ? 1e-8 : 1e-12; }

}  // namespace

Stream::Stream(const Prior& prior, const StreamOptions& options) : options_(options) {
  require_memory(double(prior.size()), double(prior.size()), 4);
  prior_ = StreamPrior::from(prior, weak_share(options));
  allocate();
  recent_ = RecentRows(options.window > 0 ? options.window : has_weak_ ? kWarmUp : 0, features());
  forget_rows();
}

Stream::Stream(const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options)
    : options_(options) {
  const Index d = posterior.features();
  if (options.window > 0 || (prior && prior->size() != d))
    refuse("this stream cannot start from a posterior");
  require_memory(double(d), double(d), 4);
  options_.fit_intercept = posterior.has_intercept;
  prior_ = prior ? *prior : StreamPrior::from(posterior.prior, 0);
  prior_.share = weak_share(options);
  allocate();
  recent_ = RecentRows(has_weak_ && posterior.weight == 0 ? kWarmUp : 0, d);
  if (posterior.weight == 0) {
    forget_rows();
    return;
  }

  Matrix root = posterior.precision->dense_root();
  const Vector spreads = column_norms(root) / std::sqrt(posterior.weight);
  for (Index j = 0; j < d; ++j) {
    surprise_[j] = prior_.is_weak[j] > 0 ? 0 : kInfinity;
    if (prior_.is_weak[j] == 0 || spreads[j] == 0) continue;
    const double held = prior_.held[j];
    set_weak_prior(j, held > 0 ? std::sqrt(held / prior_.share) : spreads[j]);
    prior_.held[j] = held;
  }
  if (posterior.precision->is_deficient()) {
    const Matrix rows = std::exchange(root, Matrix::Zero(d, d));
    for (const Index j : posterior.precision->dropped) {
      if (prior_.is_weak[j] > 0) prior_.held[j] = prior_.wanted[j];
      root(j, j) = prior_.is_weak[j] > 0 ? std::sqrt(prior_.held[j]) : 1e-8 * spreads[j];
    }
    absorb_rows(root, rows);
  }
  start_from(root, posterior.coef);
  weight_ = posterior.weight;
  x_origin_.head(d) = posterior.mean.origin;
  x_offset_.head(d) = posterior.mean.offset;
  y_origin_ = posterior.level;
  is_prior_overdue_ = true;
  if (options_.noise > 0) {
    dof_ = weight_ - double(posterior.has_intercept + posterior.precision->rank());
    return;
  }
  dof_ = posterior.dof;
  penalty_ = prior_.penalty(posterior.coef.data(), work_.data());
  objective_ = penalty_ + (dof_ > 0 ? dof_ * posterior.prior.noise : posterior.rss);
}

void Stream::allocate() {
  const Index d = features();
  for (Buffer* kept : {&x_origin_, &x_offset_, &surprise_, &least_inverse_pivots_}) {
    if (kept->size() == 0) *kept = Buffer(d);
  }
  row_ = stored_row_ = work_ = coef_ = gain_ = Buffer(d);
  has_weak_ = prior_.has_weak();
  largest_value_ = prior_.largest_value();
  if (options_.half_life == 0) return;
  decay_ = std::exp2(-1 / options_.half_life);
  period_ = static_cast<Index>(std::clamp(options_.half_life, 1.0, 1e18));
}

void Stream::start_from(const Matrix& root, const Vector& coef) {
  if ((root.diagonal().array() > 0 && root.diagonal().array() < 1e-147).any()) {
    refuse(
        "the prior, or a feature's spread, is too small for a stream to square. Rescale the data");
  }
  if (options_.sherman_morrison) {
    covariance_ = ShermanMorrison(root, coef);
  } else {
    factor_ = SquareRoot(root, coef);
  }
}

void Stream::forget_rows() {
  estimate_weak_prior();
  prior_.held = prior_.wanted;
  start_from(prior_.root(), prior_.mean);
  least_inverse_pivots_.head(features()).setConstant(kInfinity);
  peak_weight_ = peak_objective_ = 0;
  x_origin_.clear();
  x_offset_.clear();
  weight_ = y_origin_ = y_offset_ = objective_ = penalty_ = dof_ = 0;
}

void Stream::set_weak_prior(Index j, double step) {
  step = std::max(step, StreamPrior::kSmallestStep);
  prior_.held[j] = prior_.wanted[j] = prior_.share * square(step);
  surprise_[j] = 1e20 * step;
}

// From each feature's median step over the stored rows, so that no outlier sets it.
void Stream::estimate_weak_prior() {
  constexpr Index kEnough = 15;
  const Index d = features();
  for (Index j = 0; j < d; ++j) {
    surprise_[j] = prior_.is_weak[j] > 0 ? 0 : kInfinity;
    if (prior_.is_weak[j] == 0) continue;
    double steps[kEnough], last = 0;
    Index count = 0;
    bool has_last = !options_.fit_intercept;
    for (Index i = recent_.count() - 1; i >= 0 && count < kEnough; --i) {
      const double* row = recent_.row(i);
      if (row[d + 1] == 0) continue;
      const double step = std::abs(row[j] - last);
      if (has_last && step >= StreamPrior::kSmallestStep) steps[count++] = step;
      if (options_.fit_intercept) last = row[j];
      has_last = true;
    }
    prior_.held[j] = prior_.wanted[j] = 0;
    if (count == 0) continue;
    std::sort(steps, steps + count);
    // Sherman-Morrison suffers more from a prior that is too weak, and the factor from a strong
    // one.
    set_weak_prior(
        j, std::max(steps[(count - !options_.sherman_morrison) / 2], 1e-20 * steps[count - 1]));
  }
}

Forecast Stream::forecast(const double* x, double* scratch) const {
  bool is_bounded = !options_.fit_intercept || weight_ > 0;
  for (Index j = 0; j < features(); ++j) {
    scratch[j] = (x[j] - x_origin_[j]) - x_offset_[j];
    is_bounded &= surprise_[j] > 0 || std::abs(scratch[j]) < StreamPrior::kSmallestStep;
  }
  const Step step = with_form([&](const auto& form) { return form.forecast(scratch); });
  const double leverage = step.leverage + (options_.fit_intercept ? 1 / weight_ : 0);
  return {y_origin_ + (y_offset_ + step.fitted), is_bounded && leverage >= 0 ? leverage : kInfinity,
          noise(), dof()};
}

void Stream::predict(const Rows& rows, Output means, Output stds, bool include_noise) const {
  const Index d = features();
  if (!stds.data) {
    return bayeslin::predict(rows, {centre(), coef(), Vector::Constant(1, y_origin_ + y_offset_)},
                             means);
  }
  // Factoring costs O(d³), which only many rows repay.
  if (rows.rows() > 2 * d + 64) return posterior().predict(rows, means, stds, include_noise);
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but the stream has ", d);
  check_rows(rows);
  Buffer scratch(d);
  for (Index i = 0; i < rows.rows(); ++i) {
    poll_interrupt();
    const Forecast at_row = forecast(rows.row(i).data(), scratch.data());
    if (!std::isfinite(at_row.mean)) refuse("a prediction overflows. Rescale the data");
    means.data[i * means.stride] = at_row.mean;
    stds.data[i * stds.stride] = at_row.std(include_noise);
  }
}

Centre Stream::centre() const {
  Centre mean{x_origin_.head(features()), x_offset_.head(features())};
  mean.move(Vector::Zero(features()));
  return mean;
}

Vector Stream::coef() const {
  Buffer coef(features()), gain(features());
  with_form([&](const auto& form) { form.solve(coef.data(), gain.data()); });
  require_finite_coef(coef.head(features()));
  return coef.head(features());
}

double Stream::intercept() const {
  return intercept_through(centre(), exact_sum(y_origin_, y_offset_), coef());
}

Posterior Stream::posterior() const {
  auto precision = std::make_shared<Precision>();
  precision->root = with_form([](const auto& form) { return form.root(); });
  for (Index j = 0; j < features(); ++j) {
    (precision->root(j, j) > 0 ? precision->kept : precision->dropped).push_back(j);
  }
  if (precision->is_deficient()) {
    const Index closed = length(precision->dropped);
    precision->root = precision->root(precision->kept, precision->kept).eval();
    precision->dependence = Matrix::Zero(precision->rank(), closed);
    precision->slack = Vector::Constant(closed, StreamPrior::kSmallestStep);
    precision->slack_per_leverage = Vector::Zero(closed);
  } else {
    precision->kept.clear();
  }

  Posterior result;
  result.has_intercept = options_.fit_intercept;
  result.weight = weight_;
  result.mean = centre();
  result.coef = coef();
  result.precision = std::move(precision);
  result.prior = prior_.in_effect(noise());
  result.learns_noise = options_.noise == 0;
  result.dof = dof();
  result.rss = std::max(objective_ - penalty_, 0.0);
  result.pass_through(exact_sum(y_origin_, y_offset_));
  return result;
}

// Each direction is decided by the rows or, if it is redundant, by the weak prior, so the effective
// number of coefficients is whole. A fraction means that the prior is biasing one.
bool Stream::does_weak_prior_matter() const {
  if (!has_weak_ || options_.half_life > 0) return false;
  const double effective = weight_ - dof_,
               fraction = std::abs(effective - std::floor(effective + 0.5));
  return fraction > 1e-3 + 1e-10 * weight_ && rows_ > kWarmUp + 2 * features() && dof_ > 1 &&
         prior_.is_weak.head(features()).minCoeff() > 0;
}

StreamWarning Stream::take_warning() {
  const auto is_new = [&](StreamWarning warning) {
    const Index bit = Index{1} << static_cast<int>(warning);
    return (std::exchange(warnings_given_, warnings_given_ | bit) & bit) == 0;
  };
  if (options_.sherman_morrison && covariance_.has_lost_accuracy() &&
      is_new(StreamWarning::lost_accuracy)) {
    return StreamWarning::lost_accuracy;
  }
  if (std::exchange(has_tiny_feature_, false) && surprise_.head(features()).minCoeff() == 0 &&
      is_new(StreamWarning::tiny_feature)) {
    return StreamWarning::tiny_feature;
  }
  if (does_weak_prior_matter() && is_new(StreamWarning::prior_matters))
    return StreamWarning::prior_matters;
  return StreamWarning::none;
}

void Stream::validate() {
  prior_.validate();
  const Index d = features();
  require_intact(is_form_intact(),
                 options_.sherman_morrison ? "the stream's covariance" : "the stream's factor");
  recent_.validate(d);
  const bool is_plain = options_.half_life == 0 && !options_.sherman_morrison;
  require_intact(options_.noise >= 0 && (options_.half_life == 0 || options_.half_life >= 0.1) &&
                     (options_.window == 0 ? recent_.capacity() <= kWarmUp
                                           : options_.window == recent_.capacity() && is_plain),
                 "the stream's options");
  require_intact(x_origin_.holds(d) && x_offset_.holds(d) && surprise_.size() == d &&
                     least_inverse_pivots_.size() == d && weight_ >= 0 && rows_ >= 0 &&
                     rows_ < (Index{1} << 62) && rows_since_rebuild_ >= 0 &&
                     rows_since_rebuild_ <= rows_ &&
                     std::isfinite(weight_ + y_origin_ + y_offset_ + objective_ + penalty_ + dof_ +
                                   options_.noise),
                 "the stream's state");
  allocate();
}

}  // namespace bayeslin
