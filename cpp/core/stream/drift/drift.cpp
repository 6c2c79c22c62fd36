#include "core/stream/drift/drift.hpp"

#include "core/base/memory.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/stream/drift/smoother.hpp"
#include "core/stream/recursion.hpp"

namespace bayeslin {
namespace {

constexpr Index kFilterBlock = 64;

// What a prior or a posterior knows of [b, w], from its two independent parts: the function at one
// point, and rows F with FᵀF the precision of w about `coef`.
InformationRoot joint_root(bool has_intercept, const LevelPrior& level, const Matrix& rows,
                           const Vector& coef) {
  const Index d = coef.size(), p = d + has_intercept;
  require_memory(double(p), double(p), 8);
  InformationRoot known(p);
  Vector x = Vector::Ones(p), room(p + 1);
  if (has_intercept && level.weight > 0) {
    x.tail(d) = level.x;
    known.absorb(x.data(), level.y, level.weight, room.data());
  }
  x.setZero();
  for (Index i = 0; i < rows.rows(); ++i) {
    x.tail(d) = rows.row(i);
    known.absorb(x.data(), x.tail(d).dot(coef), 1, room.data());
  }
  return known;
}

// A new coefficient has had its prior since the filter began, `age` ago, and has wandered since.
Filter widened_filter(const Filter& filter, const Sources& sources, const Prior& stated,
                      Vector steps, bool keeps_steps, double age) {
  const Index first = steps.size() - length(sources), p = steps.size();
  Sources all(size_t(first), 0);
  for (const Index source : sources) all.push_back(source < 0 ? source : source + first);
  if (keeps_steps) place_by(all, filter.steps().data(), steps.data());
  const InformationRoot known = filter.root();
  const Matrix before = known.root();
  Matrix root = Matrix::Zero(p, p);
  Vector coef = Vector::Zero(p);
  for (Index j = 0; j < p; ++j) {
    if (all[j] >= 0) {
      place_by(all, &before(0, all[j]), &root(0, j));
    } else if (const double penalty = stated.diagonal[j - first]; penalty > 0) {
      root(j, j) = 1 / std::sqrt(1 / penalty + steps[j] * age);
      coef[j] = stated.mean[j - first];
    }
  }
  place_by(all, known.coef().data(), coef.data());
  return {{root, coef}, steps};
}

}  // namespace

Drift::Drift(const StreamOptions& options)
    : has_intercept_(options.fit_intercept), learns_(options.learns_drift) {
  require_intact(learns_ || options.noise, "the stream's options");
  noise_.known = options.noise;
}

Index Drift::most_stored() const { return std::max<Index>(2048, 64 * size()); }

Vector Drift::steps_of(const Vector& drift) const {
  if (learns_) require_few_steps(size());
  if (learns_) return Vector::Zero(size());
  require_intact(drift.size() == size() && (drift.array() >= 0).all(), "the drift");
  const Vector steps = drift / *noise_.known;
  if (!(steps.maxCoeff() < kHuge)) refuse("drift is too large beside noise_variance");
  return steps;
}

void Drift::start(InformationRoot known, const Vector& drift) {
  if (size() == 0) refuse("with no features and no intercept, there is nothing to fit");
  filter_ = Filter(std::move(known), steps_of(drift));
  if (learns_) anchor_ = filter_;
  recent_ = RecentRows(RecentRows::kUnlimited, prior_.size());
  next_fit_ = 3 * size() + 12;
  restore();
}

void Drift::start_from(const Beliefs& beliefs) {
  const Prior& stated = beliefs.penalty;
  prior_ = StreamPrior::from(stated, kWeakShareOfFactor);
  prior_.level = beliefs.level;
  start(joint_root(has_intercept_, beliefs.level, prior_.root(), stated.mean), beliefs.drift);
}

void Drift::start_from(const Posterior& posterior, const StreamPrior* earlier,
                       const Vector& drift) {
  prior_ = earlier ? *earlier : StreamPrior::from(posterior.prior, kWeakShareOfFactor);
  if (!earlier) complete_prior(prior_, posterior);
  const LevelPrior level{posterior.mean.origin + posterior.mean.offset, posterior.level,
                         posterior.weight};
  count_ = count_of(posterior, prior_);
  note_targets(noise_, posterior);
  if (!noise_.known && posterior.dof > 0) {
    noise_.spare_weight = posterior.dof;
    noise_.objective = posterior.dof * posterior.prior.noise;
  }
  start(joint_root(has_intercept_, level, posterior.precision->dense_root(), posterior.coef),
        drift);
}

void Drift::widen(const Sources& sources, const Beliefs& beliefs) {
  const Prior& stated = beliefs.penalty;
  prior_ = prior_.widened(sources, stated);
  const Vector steps = steps_of(beliefs.drift);
  filter_ = widened_filter(filter_, sources, stated, steps, learns_, age_);
  if (learns_) anchor_ = widened_filter(anchor_, sources, stated, steps, true, anchor_age_);
  recent_.widen(sources);
  restore();
}

void Drift::restore() {
  prior_.validate();
  filter_.restore(size());
  require_intact(noise_.is_intact() && now_.is_finite() && count_ >= 0 && age_ >= 0 &&
                     std::isfinite(count_ + last_y_ + age_),
                 "the stream's state");
  if (learns_) {
    require_few_steps(size());
    anchor_.restore(size());
    recent_.restore(RecentRows::kUnlimited, prior_.size());
    require_intact(next_fit_ > recent_.count() && next_fit_ <= most_stored() && unstored_ >= 0 &&
                       anchor_age_ >= 0 && std::isfinite(unstored_ + anchor_age_),
                   "the stream's stored rows");
  } else {
    recent_ = RecentRows(0, prior_.size());
  }
  if (room_.size() == size() + 1) return;
  block_ = no_rows();
  room_ = Buffer(size() + 1);
}

double Drift::elapsed_at(const CheckedRows& rows, Index i) {
  double elapsed = 1;
  if (rows.times) {
    elapsed = is_timed_ ? std::max(rows.times[i].since(now_), 0.0) / kNanosecondsADay : 0;
    now_ = rows.times[i];
    is_timed_ = true;
  }
  age_ += elapsed;
  return elapsed;
}

void Drift::collect(const CheckedRows& rows, Observations& all) {
  for (Index i = 0; i < rows.count; ++i) {
    Row row = rows[i];
    if (row.precision() < RunningMean::kLightest) row.weight = 0;
    all.push(row, elapsed_at(rows, i));
  }
}

Forecast Drift::advance(const CheckedRows& rows, const Trace* trace) {
  Forecast last{};
  for (Index first = 0, count; first < rows.count; first += count) {
    count = std::min(trace && trace->estimates ? 1 : kFilterBlock, rows.count - first);
    if (learns_) count = std::min(count, next_fit_ - recent_.count());
    const CheckedRows part = rows.slice(first, count);
    const Trace part_trace = trace ? trace->from(first, prior_.size()) : Trace();
    block_.clear();
    collect(part, block_);
    last = take_block(block_, &part, trace ? &part_trace : nullptr);
    if (learns_ && recent_.count() == next_fit_) refit();
    if (part_trace.estimates) write_estimates(part_trace.estimates, part_trace.deviations);
  }
  return last;
}

// `given` are the same rows as they came, or null if they are being filtered again.
Forecast Drift::take_block(const Observations& rows, const CheckedRows* given, const Trace* trace) {
  Step steps[kFilterBlock];
  Forecast forecast{};
  for (Index i = 0; i < rows.count(); ++i) {
    if (i % kFilterBlock == 0)
      filter_.run(rows, i, std::min(kFilterBlock, rows.count() - i), steps);
    const Step step = steps[i % kFilterBlock];
    const Observations::About& row = rows[i];
    forecast = {step.fitted, step.leverage, noise_variance(), dof()};
    if (trace) trace->record(i, forecast, (*given)[i].spread);
    if (given) count_ += row.weight;
    if (!learns_) continue;
    if (given) unstored_ += row.elapsed;
    if (row.weight == 0) continue;
    noise_.add_error(row.y - step.fitted, 1 / row.precision + step.leverage);
    noise_.spare_weight += row.weight - (step.leverage == kInfinity);
    noise_.note_target(row.y);
    last_y_ = row.y;
    if (!given) continue;
    Row kept = (*given)[i];
    kept.time = {std::exchange(unstored_, 0), 0};
    recent_.push(kept);
  }
  return forecast;
}

void Drift::refit() {
  // On few rows, the evidence alone often takes all the noise for drift.
  constexpr StepsSearch kQuickAndWary{10, 0.05, 0.5};
  Observations rows = no_rows();
  rows.reserve(recent_.count());
  for (Index i = 0; i < recent_.count(); ++i) rows.push(recent_[i], recent_[i].time.seconds);
  anchor_.set_steps(fit_steps(anchor_, rows, noise_.known, kQuickAndWary).steps);
  filter_ = anchor_;
  noise_ = {noise_.known};
  take_block(rows, nullptr, nullptr);
  if (rows.count() == most_stored()) {
    anchor_.run(rows, 0, rows.count() / 2, nullptr);
    for (Index i = 0; i < rows.count() / 2; ++i, recent_.drop_oldest())
      anchor_age_ += rows[i].elapsed;
    next_fit_ = most_stored();
  } else {
    next_fit_ = std::min(most_stored(), rows.count() * 3 / 2 + 1);
  }
}

StepsFit Drift::fit(const Observations& rows) const {
  const StepsSearch thorough{300, 1e-13 * double(rows.count() + 100)};  // a little above rounding
  return fit_steps(filter_, rows, noise_.known, thorough);
}

Forecast Drift::forecast_after(const double* x, double elapsed, double* scratch) const {
  scratch[0] = 1;
  std::copy_n(x, prior_.size(), scratch + has_intercept_);
  scratch[size()] = 0;
  const Step step = filter_.forecast(scratch, elapsed, scratch);
  return {step.fitted, step.leverage, noise_variance(), dof()};
}

Forecast Drift::forecast(const double* x, Index waiting, double* scratch) const {
  return forecast_after(x, is_timed_ ? 0 : double(waiting + 1), scratch);
}

Forecast Drift::foresee(const CheckedRows& row, Index waiting) {
  if (!row.times) return forecast(row.x, waiting, room_.data());
  if (!is_timed_) now_ = row.times[0];
  is_timed_ = true;
  return forecast_after(row.x, row.times[0].since(now_) / kNanosecondsADay, room_.data());
}

void Drift::write_estimates(double* estimates, double* deviations) const {
  estimates[0] = deviations[0] = 0;
  double* const variances = deviations + !has_intercept_;
  filter_.write_estimates(estimates + !has_intercept_, variances);
  const double noise = dof() > 0 ? noise_variance() : kInfinity;
  for (Index j = 0; j < size(); ++j) variances[j] = std::sqrt(noise * variances[j]);
}

void Drift::smooth(const Observations& rows, const Drift& after, const Trace& trace) const {
  const Index width = prior_.size() + 1, first = !has_intercept_;
  Filter start = filter_;
  start.set_steps(after.filter_.steps());
  bayeslin::smooth(start, rows, trace.estimates + first, trace.deviations + first, width);
  const double noise = after.dof() > 0 ? after.noise_variance() : kInfinity;
  for (Index i = 0; i < rows.count(); ++i) {
    for (Index j = first; j < width; ++j) trace.deviations[i * width + j] *= noise;
  }
  square_roots(trace.deviations, rows.count() * width, trace.deviations);
}

bool Drift::may_overflow(double squares) const {
  return squares + noise_.objective > kVastSquare || !filter_.holds_covariance();
}

// A fit runs the filter over the stored rows some tens of times for each coefficient.
Index Drift::replay_due(Index rows) const {
  return learns_ && recent_.count() + rows >= next_fit_ ? 32 * size() * next_fit_ : 0;
}

// The first equation is the function at this point, and the others say nothing of b.
Vector Drift::centre() const {
  const Matrix root = filter_.root().root();
  if (!has_intercept_ || root(0, 0) == 0) return Vector::Zero(prior_.size());
  return root.row(0).tail(prior_.size()) / root(0, 0);
}

LinearFunction Drift::mean_function() const {
  const Index d = prior_.size();
  Vector all(d + 1), deviations(d + 1);
  write_estimates(all.data(), deviations.data());
  require_finite_coef(all);
  return {Centre::zero(d), all.tail(d), all.head(1)};
}

Posterior Drift::posterior() const {
  const Index d = prior_.size();
  if (d == 0) refuse("a posterior needs one feature or more. Read intercept_, or summary()");
  const InformationRoot known = filter_.root();
  const Matrix root = known.root();
  const Vector all = known.coef(), point = centre();
  const InformationRoot::Reduced kept =
      InformationRoot(root.bottomRightCorner(d, d), all.tail(d)).reduced();
  const Vector norms = column_norms(root).tail(d);
  auto precision = std::make_shared<Precision>();
  precision->root = kept.root;

  Posterior result;
  result.has_intercept = has_intercept_;
  result.weight = has_intercept_ ? square(root(0, 0)) : count_;
  if (const Index count = length(kept.dropped); count > 0) {
    Precision::Deficient form{
        {}, kept.dropped, Matrix(d - count, count), Vector(count), Vector(count)};
    for (Index j = 0; j < d; ++j) {
      if (kept.root(j, j) == 0) continue;
      form.dependence.row(length(form.kept)) = kept.dependence.row(j);
      form.kept.push_back(j);
    }
    for (Index c = 0; c < count; ++c) {
      const Index j = kept.dropped[c];
      form.slack[c] = kSmallestSquarable + InformationRoot::kSpanned * std::abs(point[j]);
      form.slack_per_leverage[c] = InformationRoot::kSpanned * norms[j];
    }
    precision->root = kept.root(form.kept, form.kept);
    precision->form = std::move(form);
  }
  result.mean = {point, Vector::Zero(d)};
  result.coef = all.tail(d);
  result.precision = std::move(precision);
  result.prior = prior_.in_effect(noise_variance());
  result.learns_noise = !noise_.known;
  result.dof = dof();
  result.rss = noise_.rss();
  result.intercept = has_intercept_ ? all[0] : 0;
  result.level = result.intercept + point.dot(result.coef);
  return result;
}

}  // namespace bayeslin
