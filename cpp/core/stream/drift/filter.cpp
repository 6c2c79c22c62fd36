#include "core/stream/drift/filter.hpp"

#include "core/base/errors.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Filter::Filter(InformationRoot known, const Vector& steps)
    : root_(std::move(known)), steps_(steps), room_(size() + 1) {}

void Filter::set_steps(const Vector& steps) {
  steps_ = Buffer(steps);
  if (holds_covariance_) share_steps();
}

void Filter::restore(Index expected) {
  require_intact(root_.is_intact(expected) && steps_.holds(expected) && expected > 0 &&
                     steps().minCoeff() >= 0 && is_finite() && wait_ >= 0 && patience_ > 0,
                 "the stream's filter");
  if (room_.size() != expected + 1) room_ = Buffer(expected + 1);
  if (holds_covariance_) find_dependence(root_.reduced());
}

Step Filter::take_in_root(const double* x, double y, double precision, double elapsed) {
  if (holds_covariance_) {
    root_ = root();
    covariance_ = {};
    holds_covariance_ = false;
  }
  root_.diffuse(steps_.data(), elapsed, room_.data());
  if (precision == 0) return root_.forecast(x, room_.data());
  const Step step = root_.absorb(x, y, precision, room_.data());
  if (step.leverage == kInfinity) {
    wait_ = patience_ = 2;  // the next row may well open another direction
  } else if (--wait_ <= 0) {
    try_covariance();
  }
  return step;
}

void Filter::try_covariance() {
  constexpr Index kLongestWait = 32;
  wait_ = patience_ = 2 * std::min(patience_, kLongestWait / 2);
  const InformationRoot::Reduced kept = root_.reduced();
  // P[j, j] is at least 1 / R[j, j]², which rules most hard cases out before an inverse.
  for (Index j = 0; j < size(); ++j) {
    if (kept.root(j, j) > 0 && !(square(kept.norms[j] / kept.root(j, j)) <= kRiskToEnter &&
                                 kept.root(j, j) > 1e-100 && kept.norms[j] < 1e100))
      return;
  }
  ShermanMorrison plain(kept.root, root_.coef());
  if (!(plain.risk() <= kRiskToEnter)) return;
  covariance_ = std::move(plain);
  holds_covariance_ = true;
  find_dependence(kept);
}

void Filter::find_dependence(const InformationRoot::Reduced& kept) {
  dropped_ = kept.dropped;
  allowance_ = dependence_ = kept.dependence;
  for (Index c = 0; c < length(dropped_); ++c) {
    for (Index k = 0; k < size(); ++k) {
      const double sizes = root_.is_dropped(k) ? 0 : kept.norms[dropped_[c]] / kept.norms[k];
      allowance_(k, c) = InformationRoot::kSpanned * (std::abs(dependence_(k, c)) + sizes);
    }
  }
  share_steps();
}

void Filter::share_steps() {
  diagonal_steps_ = steps_;
  shared_steps_ = {};
  for (const Index j : dropped_) diagonal_steps_[j] = 0;
  if (dependence_.isZero(0)) return;
  Matrix shares = dependence_;
  for (Index c = 0; c < shares.cols(); ++c) shares.col(c) *= std::sqrt(steps_[dropped_[c]]);
  const Matrix shared = row_gram(shares);
  diagonal_steps_.head(size()) += shared.diagonal();
  shared_steps_ = Triangle(shared);
}

bool Filter::is_spanned(const double* x) const {
  for (Index c = 0; c < length(dropped_); ++c) {
    const Index j = dropped_[c];
    const double miss = std::abs(x[j] - dot(&dependence_(0, c), x, j));
    if (miss < kSmallestSquarable) continue;
    double allowed = 0;
    for (Index k = 0; k < size(); ++k) allowed += allowance_(k, c) * std::abs(x[k]);
    if (miss > allowed) return false;
  }
  return true;
}

Step Filter::forecast(const double* x, double elapsed, double* room) const {
  double wander = 0;
  for (Index j = 0; elapsed > 0 && j < size(); ++j) wander += steps_[j] * x[j] * x[j];
  Step step = holds_covariance_ ? covariance_.forecast(x) : root_.forecast(x, room);
  step.leverage =
      holds_covariance_ && !is_spanned(x) ? kInfinity : step.leverage + elapsed * wander;
  return step;
}

InformationRoot Filter::root() const {
  if (!holds_covariance_) return root_;
  Matrix root = covariance_.root();
  Vector coef(size()), gain(size());
  covariance_.solve(coef.data(), gain.data());
  if (!dropped_.empty()) {
    const Matrix columns = product(root, dependence_);
    for (Index c = 0; c < columns.cols(); ++c) root.col(dropped_[c]) = columns.col(c);
  }
  return {root, coef};
}

void Filter::unbound_undetermined(double* variances) const {
  for (Index c = 0; c < length(dropped_); ++c) {
    for (Index k = 0; k < size(); ++k) {
      if (k == dropped_[c] || dependence_(k, c) != 0) variances[k] = kInfinity;
    }
  }
}

void Filter::write_estimates(double* coef, double* variances) const {
  if (holds_covariance_) covariance_.solve(coef, variances);
  if (!holds_covariance_) std::copy_n(root_.coef().data(), size(), coef);
  std::copy_n((holds_covariance_ ? covariance_.present_diagonal() : root_.variances()).data(),
              size(), variances);
  if (holds_covariance_) unbound_undetermined(variances);
}

bool Filter::holds_covariance_like(const Filter& other) const {
  return holds_covariance_ && other.holds_covariance_ && dropped_ == other.dropped_ &&
         ((dependence_ - other.dependence_).array().abs() <= allowance_.array()).all();
}

}  // namespace bayeslin
