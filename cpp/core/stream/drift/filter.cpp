#include "core/stream/drift/filter.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Filter::Filter(InformationRoot known, const Vector& steps)
    : root_(std::move(known)), steps_(steps), room_(size() + 1) {}

void Filter::set_steps(const Vector& steps) {
  steps_ = Buffer(steps);
  if (is_plain_) share_steps();
}

void Filter::restore(Index expected) {
  require_intact(root_.is_intact(expected) && steps_.holds(expected) && expected > 0 &&
                     steps().minCoeff() >= 0 && is_finite() && wait_ >= 0 && patience_ > 0,
                 "the stream's filter");
  if (room_.size() != expected + 1) room_ = Buffer(expected + 1);
  if (is_plain_) find_dependence(root_.reduced());
}

Step Filter::take_in_root(const double* x, double y, double precision, double elapsed) {
  if (is_plain_) {
    root_ = root();
    plain_ = {};
    is_plain_ = false;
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
  plain_ = std::move(plain);
  is_plain_ = true;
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
  own_steps_ = steps_;
  shared_steps_ = {};
  for (const Index j : dropped_) own_steps_[j] = 0;
  if (dependence_.isZero(0)) return;
  Matrix shares = dependence_;
  for (Index c = 0; c < shares.cols(); ++c) shares.col(c) *= std::sqrt(steps_[dropped_[c]]);
  const Matrix shared = row_gram(shares);
  own_steps_.head(size()) += shared.diagonal();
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
  Step step = is_plain_ ? plain_.forecast(x) : root_.forecast(x, room);
  step.leverage = is_plain_ && !is_spanned(x) ? kInfinity : step.leverage + elapsed * wander;
  return step;
}

InformationRoot Filter::root() const {
  if (!is_plain_) return root_;
  Matrix root = plain_.root();
  Vector coef(size()), gain(size());
  plain_.solve(coef.data(), gain.data());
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
  if (is_plain_) plain_.solve(coef, variances);
  if (!is_plain_) std::copy_n(root_.coef().data(), size(), coef);
  std::copy_n((is_plain_ ? plain_.present_diagonal() : root_.variances()).data(), size(),
              variances);
  if (is_plain_) unbound_undetermined(variances);
}

bool Filter::is_dropped_as(const Filter& other) const {
  return dropped_ == other.dropped_ &&
         ((dependence_ - other.dependence_).array().abs() <= allowance_.array()).all();
}

void smooth(const Filter& start, const Observations& rows, double* coef, double* variances,
            Index stride) {
  // Each filter is kept only at the edge of each block, and run again within it.
  constexpr Index kBlock = 128;
  const Index n = rows.count(), p = start.size(), blocks = ceil_divide(n, kBlock);
  require_memory(2.0 * double(blocks + kBlock * thread_count()), square(double(p + 8)), 2,
                 "Smooth fewer rows at a time");
  const auto go_back = [&](Filter& filter, Index i, auto between) {
    filter.take(rows.x(i), 0, 0, i + 1 < n ? rows[i + 1].elapsed : 0);
    between();
    filter.take(rows.x(i), rows[i].y, rows[i].precision, 0);
  };
  std::vector<Filter> forwards(static_cast<size_t>(blocks)), backwards = forwards;
  const double work = 8 * volume(n, p + 8, p + 8);
  parallel_for(2, work, [&](Index is_backward) {
    Filter filter = is_backward ? Filter(InformationRoot(p), start.steps()) : start;
    for (Index turn = 0; turn < blocks; ++turn) {
      poll_interrupt();
      const Index b = is_backward ? blocks - 1 - turn : turn, first = b * kBlock;
      const Index count = std::min(kBlock, n - first);
      (is_backward ? backwards : forwards)[size_t(b)] = filter;
      if (!is_backward) filter.run(rows, first, count, nullptr);
      for (Index i = first + count - 1; is_backward && i >= first; --i) go_back(filter, i, [] {});
    }
  });
  constexpr Index kBlocksInATask = 16;
  parallel_for(ceil_divide(blocks, kBlocksInATask), work * double(p), [&](Index task) {
    std::vector<Filter> filtered(static_cast<size_t>(std::min(kBlock, n)));
    Buffer room;
    for (Index b = task * kBlocksInATask; b < std::min(blocks, (task + 1) * kBlocksInATask); ++b) {
      poll_interrupt();
      const Index first = b * kBlock, count = std::min(kBlock, n - first);
      Filter &ahead = forwards[size_t(b)], &behind = backwards[size_t(b)];
      for (Index i = 0; i < count; ++i) {
        ahead.run(rows, first + i, 1, nullptr);
        filtered[size_t(i)] = ahead;
      }
      for (Index i = first + count - 1; i >= first; --i) {
        go_back(behind, i, [&] {
          filtered[size_t(i - first)].write_joint_estimates(behind, coef + i * stride,
                                                            variances + i * stride, room);
        });
      }
    }
  });
}

}  // namespace bayeslin
