#include "core/stream/fit.hpp"

#include <utility>

#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

constexpr double kStreamCopies = 4;  // of a d x d matrix, while a stream is made or read

}  // namespace

void complete_prior(StreamPrior& prior, const Posterior& posterior) {
  if (posterior.intercept_prior.size() > 0) {
    prior.level = {Vector::Zero(posterior.features()), posterior.intercept_prior[0],
                   posterior.prior_weight()};
  }
  if (posterior.scaling && posterior.weight > prior.level.weight)
    prior.unit = (posterior.weight - prior.level.weight) / posterior.scaling.count;
}

double count_of(const Posterior& posterior, const StreamPrior& prior) {
  return posterior.scaling ? posterior.scaling.count
                           : std::max(posterior.weight - prior.level.weight, 0.0);
}

void note_targets(NoiseTracker& noise, const Posterior& posterior) {
  const double rounding = 2 * kEpsilon * (posterior.level == 0 ? 1 : posterior.level);
  const bool is_constant =
      posterior.coef.isZero(0) && posterior.rss <= posterior.weight * square(rounding);
  noise.target_values = is_constant ? posterior.weight > 0 : 2;
  noise.common_target = is_constant ? posterior.level : 0;
}

StreamFit::StreamFit(const StreamOptions& options)
    : has_intercept(options.fit_intercept), has_family(options.family != 0) {
  if (options.sherman_morrison) form = ShermanMorrison();
  noise.known = options.noise;
}

// Sherman-Morrison loses the digits by which the first rows outweigh the prior, so it splits them
// evenly between that and the prior's bias. The factor loses half as many, and needs only to keep
// rounding from being fitted.
double StreamFit::weak_share() const {
  if (has_family) return square(kStepUnderFamily);
  return covariance() ? kWeakShareOfCovariance : kWeakShareOfFactor;
}

void StreamFit::start_from(const Beliefs& beliefs) {
  const Prior& stated = beliefs.penalty;
  require_memory(double(stated.size()), double(stated.size()), kStreamCopies);
  prior = StreamPrior::from(stated, weak_share());
  prior.level = beliefs.level;
  weak = WeakPrior(prior);
  forget_all({});
}

void StreamFit::start_from(const Posterior& posterior, const StreamPrior* earlier) {
  constexpr double kLift =
      1e-8;  // of a column that a stated prior lost in rounding, to its deviation
  const Index d = posterior.features();
  require_memory(double(d), double(d), kStreamCopies);
  // A feature that was constant has no scale yet. It is closed, and finds one when it first moves.
  Prior stated = posterior.prior;
  for (const Index j : posterior.constant) stated.diagonal[j] = 0;
  prior = earlier ? *earlier : StreamPrior::from(stated, 0);
  if (!earlier) complete_prior(prior, posterior);
  prior.share = weak_share();
  weak = WeakPrior(prior);
  if (posterior.weight == 0) return forget_all({});

  Matrix root = posterior.precision->dense_root();
  if (!posterior.constant.empty()) {
    Matrix rows = Matrix::Zero(length(posterior.constant), d);
    for (const Index j : posterior.constant) root.col(j).setZero();
    for (Index i = 0; i < rows.rows(); ++i) rows.row(i).swap(root.row(posterior.constant[i]));
    absorb_rows(root, rows);
  }
  const Vector deviations = column_norms(root) / std::sqrt(posterior.weight);
  for (Index j = 0; j < d; ++j) {
    if (prior.is_weak[j] == 0 || deviations[j] == 0) continue;
    const double held = prior.held[j];
    weak.set_step(prior, j, held > 0 ? std::sqrt(held / prior.weak_share()) : deviations[j]);
    prior.held[j] = held;
  }
  if (const auto* deficient = posterior.precision->deficient()) {
    const Matrix known = std::exchange(root, Matrix::Zero(d, d));
    for (const Index j : deficient->dropped) {
      if (prior.is_weak[j] > 0) prior.held[j] = prior.wanted[j];
      root(j, j) = prior.is_weak[j] > 0 ? std::sqrt(prior.held[j]) : kLift * deviations[j];
    }
    absorb_rows(root, known);
  }
  Vector coef = posterior.coef;
  for (const Index j : posterior.constant) coef[j] = prior.mean[j];
  set_form(root, coef);
  mean = RunningMean(d);
  mean.start_at(posterior.mean.origin.data(), posterior.level, posterior.weight);
  mean.x_offset.head(d) = posterior.mean.offset;
  count = count_of(posterior, prior);
  // With no count, a weak prior would warm up from nothing.
  if (weak.is_in_use) count = std::max(count, RunningMean::kLightest);
  note_targets(noise, posterior);
  if (noise.known || !noise.have_targets_varied()) {
    noise.spare_weight = count - double(has_intercept + posterior.precision->rank());
    return;
  }
  noise.spare_weight = posterior.dof;
  noise.penalty = prior.penalty(coef.data(), Vector(d).data());
  noise.objective =
      noise.penalty + (posterior.dof > 0 ? posterior.dof * posterior.prior.noise : posterior.rss);
}

void StreamFit::forget_all(const RecentRows& stored) {
  // Sherman-Morrison suffers more from a prior that is too weak, and the factor from a strong one.
  weak.estimate(prior, stored, has_intercept, !covariance());
  prior.held = prior.wanted;
  set_form(prior.root(), prior.mean);
  mean = RunningMean(features());
  if (const LevelPrior& level = prior.level; level.weight > 0)
    mean.start_at(level.x.data(), level.y, level.weight);
  count = 0;
  noise = {noise.known};
}

void StreamFit::widen(const Sources& sources, const Prior& stated) {
  const Index d = length(sources);
  require_memory(double(d), double(d), kStreamCopies);
  const Matrix before = std::visit([](const auto& each) { return each.root(); }, form);
  const Vector known = coef();
  prior = prior.widened(sources, stated);
  Matrix root = prior.root();
  Vector all = prior.mean;
  for (Index j = 0; j < d; ++j) {
    if (sources[j] >= 0) place_by(sources, &before(0, sources[j]), &root(0, j));
  }
  place_by(sources, known.data(), all.data());
  set_form(root, all);

  const WeakPrior narrower = std::exchange(weak, WeakPrior(prior));
  place_by(sources, narrower.surprise.data(), weak.surprise.data());
  place_by(sources, narrower.mean_step.data(), weak.mean_step.data());
  for (Buffer* part : {&mean.x_origin, &mean.x_offset}) {
    const Buffer old = std::exchange(*part, Buffer(d));
    place_by(sources, old.data(), part->data());
  }
}

void StreamFit::set_form(const Matrix& root, const Vector& coef) {
  constexpr double kSmallestPivot = 1e-147;  // a little below the weak prior of the smallest step
  if ((root.diagonal().array() > 0 && root.diagonal().array() < kSmallestPivot).any()) {
    refuse(
        "the prior, or a feature's spread, is too small for a stream to square. Rescale the data");
  }
  std::visit([&](auto& each) { each = {root, coef}; }, form);
}

const Triangle& StreamFit::triangle() const {
  return covariance() ? covariance()->triangle() : std::get_if<SquareRoot>(&form)->triangle();
}

// The weak prior is set to cost eight digits at the start, which later rows win back. So it is
// allowed to reach the fourth digit for a moment, where a stated prior is held to the sixth.
bool StreamFit::has_lost_accuracy() const {
  constexpr double kWithWeak = 1.1e-4, kWithStated = 1e-6;
  return covariance() &&
         kEpsilon * covariance()->risk() > (weak.is_in_use ? kWithWeak : kWithStated);
}

Forecast StreamFit::forecast(const double* x, double* scratch) const {
  bool is_bounded = !has_intercept || mean.weight > 0;
  for (Index j = 0; j < features(); ++j) {
    scratch[j] = (x[j] - mean.x_origin[j]) - mean.x_offset[j];
    is_bounded &= !weak.is_closed(j) || std::abs(scratch[j]) < kSmallestSquarable;
  }
  const Step step = std::visit([&](const auto& each) { return each.forecast(scratch); }, form);
  const double leverage = step.leverage + (has_intercept ? 1 / mean.weight : 0);
  return {mean.y_origin + (mean.y_offset + step.fitted),
          is_bounded && leverage >= 0 ? leverage : kInfinity, noise_variance(), noise.dof()};
}

Vector StreamFit::coef() const {
  Buffer found(features()), gain(features());
  std::visit([&](const auto& each) { each.solve(found.data(), gain.data()); }, form);
  require_finite_coef(found.head(features()));
  return found.head(features());
}

Posterior StreamFit::posterior(Vector coef) const {
  auto precision = std::make_shared<Precision>();
  precision->root = std::visit([](const auto& each) { return each.root(); }, form);
  Precision::Deficient closed;
  for (Index j = 0; j < features(); ++j)
    (precision->root(j, j) > 0 ? closed.kept : closed.dropped).push_back(j);
  if (const Index count = length(closed.dropped); count > 0) {
    precision->root = precision->root(closed.kept, closed.kept).eval();
    closed.dependence = Matrix::Zero(length(closed.kept), count);
    closed.slack = Vector::Constant(count, kSmallestSquarable);
    closed.slack_per_leverage = Vector::Zero(count);
    precision->form = std::move(closed);
  }

  Posterior result;
  result.has_intercept = has_intercept;
  result.weight = mean.weight;
  result.mean = mean.centre();
  result.coef = std::move(coef);
  result.precision = std::move(precision);
  result.prior = prior.in_effect(noise_variance());
  result.learns_noise = !noise.known;
  result.dof = noise.dof();
  result.rss = noise.rss();
  if (const LevelPrior& level = prior.level; level.weight > 0 && level.x.isZero(0))
    result.intercept_prior = Eigen::Vector2d(level.y, result.prior.noise / level.weight);
  result.pass_through(exact_sum(mean.y_origin, mean.y_offset));
  return result;
}

bool StreamFit::holds_rows() const {
  const double few = 2 * double(features() + 1);
  return count > 0 && (count <= few || (rows > 0 && (double(rows) <= few || covariance())));
}

void StreamFit::erase_unneeded_rows() {
  if (auto* const factor = std::get_if<SquareRoot>(&form)) factor->erase_last_gain();
}

bool StreamFit::is_form_intact() const {
  return std::visit([&](const auto& each) { return each.is_intact(features()); }, form);
}

void StreamFit::restore() {
  prior.validate();
  require_intact(features() > 0 && is_form_intact(),
                 covariance() ? "the stream's covariance" : "the stream's factor");
  require_intact(mean.is_intact(features()) && noise.is_intact() &&
                     weak.surprise.size() == features() && std::isfinite(count) && rows >= 0 &&
                     rows < (Index{1} << 62),
                 "the stream's state");
  weak.is_in_use = prior.has_weak();
  if (weak.mean_step.size() == 0) {  // formats 1 and 2, whose origin was the last row
    weak.mean_step = Buffer(features());
    mean.normalise();
  }
  require_intact(weak.mean_step.holds(features()), "the stream's state");
}

}  // namespace bayeslin
