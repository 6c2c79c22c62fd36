#include "core/models/active/learner.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/householder.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

// Before any label, a flat intercept leaves every row infinitely uncertain.
bool is_unbounded(const Stream& stream) {
  return stream.options().fit_intercept && stream.weight() == 0;
}

// Every variance must be finite, so a prior that is flat anywhere gains a negligible one.
Prior made_proper(Prior prior, const Vector& deviations) {
  if (prior.rank() == prior.size()) return prior;
  // The weak prior holds this share of one row's information, as in a stream.
  constexpr double kNegligibleShare = 1e-12;
  const Vector weak = kNegligibleShare * deviations.cwiseAbs2();
  if (prior.is_diagonal()) {
    prior.diagonal = (prior.diagonal.array() > 0).select(prior.diagonal, weak);
    return prior;
  }
  Matrix root = weak.cwiseSqrt().asDiagonal();
  absorb_rows(root, prior.root);
  prior.root = std::move(root);
  prior.diagonal += weak;
  return prior;
}

Index first_at_least(const Vector& scores, double enough) {
  return std::find_if(scores.begin(), scores.end(), [&](double score) { return score >= enough; }) -
         scores.begin();
}

}  // namespace

Moments Learner::borrow(Rows pool) {
  const Index size = pool.rows(), d = pool.columns();
  if (size == 0) refuse("pool has no rows");
  require_memory(double(d), double(d), 8);
  Moments moments = accumulate({pool, Rows("y", size), std::nullopt}, averages_);
  pool_ = {std::move(pool), moments.mean, Matrix()};
  if (averages_) {
    pool_.root = Matrix::Zero(moments.second_moments.rows() + 1, d + 1);
    pool_.root.row(0) << 1, moments.mean.offset.transpose();
    pool_.root.bottomRightCorner(moments.second_moments.rows(), d) =
        moments.second_moments / std::sqrt(moments.weight);
  }
  status_.assign(static_cast<size_t>(size), Status::open);
  planned_scores_ = PoolScores(averages_);
  return moments;
}

Learner::Learner(Rows pool, std::optional<Prior> prior, const Indices& unscaled, double noise,
                 bool fit_intercept, bool averages)
    : averages_(averages) {
  const System system(borrow(std::move(pool)), fit_intercept);
  if (prior && prior->size() != system.features()) refuse("the prior does not match the pool");
  const Vector deviations = system.standard_norms(unscaled) / std::sqrt(system.weight);
  const Prior penalty =
      prior ? made_proper(prior->at_noise(noise), deviations)
            : Prior::from_diagonal(deviations.cwiseAbs2(), Vector::Zero(deviations.size()));
  if (!(penalty.diagonal.array() > kTiny).all()) refuse("the prior underflows. Rescale the data");
  told_ = Stream(penalty, {fit_intercept, false, noise});
}

Learner::Learner(Rows pool, const Posterior& posterior, bool averages) : averages_(averages) {
  if (pool.columns() != posterior.features()) {
    refuse("pool has ", pool.columns(), " features, but the posterior has ", posterior.features());
  }
  if (posterior.weight > 0 || posterior.precision->deficient() || posterior.learns_noise) {
    posterior.require_proper("variances to choose by");
  }
  borrow(std::move(pool));
  Posterior bounded = posterior;  // every variance must be finite, so no feature may be closed
  bounded.constant.clear();
  told_ = Stream(bounded, nullptr, {posterior.has_intercept, false, posterior.prior.noise});
}

Learner Learner::without_caches() const {
  Learner copy;
  copy.averages_ = averages_;
  copy.told_ = told_;
  copy.labelled_ = labelled_;
  copy.pending_ = pending_;
  copy.gains_ = gains_;
  return copy;
}

void Learner::restore(Rows pool) {
  told_.restore();
  const StreamOptions& options = told_.options();
  require_intact(pool.columns() == told_.features() && gains_.size() == length(labelled_) &&
                     !gains_.hasNaN() && options.noise &&
                     !told_.posterior().precision->deficient() && !options.half_life &&
                     !options.window,
                 "the learner");
  borrow(std::move(pool));
  for (const Indices* rows : {&labelled_, &pending_}) {
    for (const Index i : *rows) {
      require_intact(i >= 0 && i < length(status_) && status_[i] == Status::open,
                     "the learner's picks");
      status_[i] = rows == &labelled_ ? Status::labelled : Status::pending;
    }
  }
}

void Learner::forget_plan() {
  planned_.reset();
  planned_scores_.invalidate();
  shortlist_ = {};
}

Stream& Learner::planned() {
  if (planned_) return *planned_;
  Stream stream = told_;
  for (const Index i : pending_) {
    poll_interrupt();
    stream.update(pool_.rows.row(i).data(), 0, 1);
  }
  return planned_.emplace(std::move(stream));
}

// A variance does not depend on the label, so the row can be planned with any label.
void Learner::plan(Index row) {
  Stream& stream = planned();
  if (planned_scores_.is_valid() || shortlist_.best() >= 0) {
    const Change change(pool_, stream.posterior(), row, averages_);
    planned_scores_.note(change, 1);
    shortlist_.note(change, row);
  } else {
    shortlist_ = {};
  }
  stream.update(pool_.rows.row(row).data(), 0, 1);
}

Index Learner::pick_first() {
  Posterior about_pool = planned().posterior();
  about_pool.has_intercept = false;
  about_pool.mean = pool_.mean;
  scores_.resize(pool_.rows.rows());
  about_pool.leverage(pool_.rows, {scores_.data()});
  if (averages_) scores_ = -scores_;
  const double best = scores_.maxCoeff();
  if (!std::isfinite(best)) refuse("the pool's variances overflow. Rescale the data");
  return first_at_least(scores_, best - kTie * std::abs(best));
}

Index Learner::pick_from_pool() {
  planned_scores_.refresh(pool_, planned().posterior());
  const auto h = planned_scores_.leverage().array();
  if (averages_) {
    scores_ = planned_scores_.reach().array() / (1 + h.max(0.0));
  } else {
    scores_ = h;
  }
  for (const Indices* rows : {&labelled_, &pending_}) scores_(*rows).setConstant(-kInfinity);
  const double best = scores_.maxCoeff(), tie = kTie * std::abs(best);

  // If the rounding left by rank-1 changes could decide the pick, the scores are computed afresh.
  const double error = planned_scores_.leverage_error();
  bool is_ambiguous = error > tie;
  if (averages_) {
    const auto errors =
        (planned_scores_.reach_error() + error * std::abs(best)) / (1 + (h - error).max(0.0));
    is_ambiguous = (errors > tie && scores_.array() + errors >= best).any();
  }
  if (is_ambiguous) {
    planned_scores_.invalidate();
    return pick_from_pool();
  }
  if (!averages_) shortlist_ = Shortlist(pool_, scores_, planned_scores_.peak_leverage());
  return first_at_least(scores_, best - tie);
}

Index Learner::pick() {
  if (is_unbounded(planned())) return pick_first();
  const Index listed = shortlist_.best();
  return listed >= 0 ? listed : pick_from_pool();
}

Indices Learner::ask(Index count) {
  const Index before = length(pending_), open = length(status_) - length(labelled_) - before;
  if (count > open)
    refuse("k is ", count, ", but only ", open, " rows of the pool remain to be asked for");
  try {
    while (length(pending_) < before + count) {
      poll_interrupt();
      const Index row = pick();
      if (row >= length(status_) || status_[row] != Status::open)
        refuse("the pool's variances overflow. Rescale the data");
      plan(row);
      pending_.push_back(row);
      status_[row] = Status::pending;
    }
    poll_interrupt_now();
  } catch (...) {
    for (; length(pending_) > before; pending_.pop_back()) status_[pending_.back()] = Status::open;
    forget_plan();
    throw;
  }
  return {pending_.begin() + before, pending_.end()};
}

void Learner::check_distinct(const Indices& rows) const {
  for (const Index i : rows) {
    if (i < 0 || i >= length(status_))
      refuse("index ", i, " is out of range for a pool of ", length(status_), " rows");
  }
  Indices sorted = rows;
  std::sort(sorted.begin(), sorted.end());
  const auto repeat = std::adjacent_find(sorted.begin(), sorted.end());
  if (repeat != sorted.end()) refuse("indices has row ", *repeat, " twice");
}

void Learner::tell(const Indices& rows, const Vector& y) {
  if (length(rows) != y.size())
    refuse("indices has length ", length(rows), ", but y has length ", y.size());
  check_distinct(rows);
  for (Index k = 0; k < y.size(); ++k) {
    if (status_[rows[k]] == Status::labelled) refuse("row ", rows[k], " has already been told");
    if (!is_usable(y[k]))
      refuse_value("y", "row " + as_text(k) + " (the label of pool row " + as_text(rows[k]) + ")",
                   y[k]);
  }

  Stream told = told_;
  Vector gains(gains_.size() + y.size());
  gains.head(gains_.size()) = gains_;
  try {
    for (Index k = 0; k < y.size(); ++k) {
      poll_interrupt();
      if (told_scores_.is_valid())
        told_scores_.note(Change(pool_, told.posterior(), rows[k], false), 1);
      if (status_[rows[k]] == Status::open && planned_) plan(rows[k]);
      const Forecast before = told.update(pool_.rows.row(rows[k]).data(), y[k], 1);
      gains[gains_.size() + k] = 0.5 * std::log1p(before.leverage);
    }
    poll_interrupt_now();
  } catch (...) {
    told_scores_.invalidate();
    forget_plan();
    throw;
  }
  told_ = std::move(told);
  gains_ = std::move(gains);
  labelled_.insert(labelled_.end(), rows.begin(), rows.end());
  for (const Index i : rows) status_[i] = Status::labelled;
  const auto is_told = [&](Index i) { return status_[i] == Status::labelled; };
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(), is_told), pending_.end());
}

void Learner::release(const Indices& rows) {
  check_distinct(rows);
  for (const Index i : rows) {
    if (status_[i] == Status::labelled)
      refuse("row ", i, " has already been told, so it cannot be released");
    if (status_[i] == Status::open)
      refuse("row ", i, " is not pending: it was never asked for, or is released already");
  }
  const Indices before = pending_;
  const auto is_released = [&](Index i) { return status_[i] == Status::open; };
  for (const Index i : rows) status_[i] = Status::open;
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(), is_released), pending_.end());
  planned_.reset();
  shortlist_ = {};
  try {
    // The scores rise by what the released rows would now take off them.
    Stream stream = planned();
    if (is_unbounded(stream)) planned_scores_.invalidate();
    for (Index k = 0; k < length(rows) && planned_scores_.is_valid(); ++k) {
      planned_scores_.note(Change(pool_, stream.posterior(), rows[k], averages_), -1);
      stream.update(pool_.rows.row(rows[k]).data(), 0, 1);
    }
  } catch (...) {
    pending_ = before;
    for (const Index i : rows) status_[i] = Status::pending;
    forget_plan();
    throw;
  }
}

Vector Learner::variances() {
  if (is_unbounded(told_)) return Vector::Constant(pool_.rows.rows(), kInfinity);
  const Posterior posterior = told_.posterior();
  told_scores_.refresh(pool_, posterior);
  if (told_scores_.leverage_error() > kTie * (1 + told_scores_.leverage().minCoeff())) {
    told_scores_.invalidate();
    told_scores_.refresh(pool_, posterior);
  }
  return told_.noise_variance() * (1 + told_scores_.leverage().array().max(0.0));
}

}  // namespace bayeslin
