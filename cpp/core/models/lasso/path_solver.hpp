// Following a path: choose a working set, solve on it, check every feature, and repeat.
#pragma once

#include "core/models/lasso/designs.hpp"
#include "core/models/lasso/gram_solver.hpp"
#include "core/models/lasso/path.hpp"
#include "core/models/lasso/residual_solver.hpp"
#include "core/solve/solve.hpp"

namespace bayeslin {

inline constexpr double kHugePenalty = 1e100;  // keeps any feature out, and can still be squared
// A gap relative to less than this could not be told from rounding error.
inline constexpr double kLeastNullRss = 1e-6;
// A scaled starting coefficient beyond this must come from data of another scale.
inline constexpr double kWildStart = 1e4;

// A distant penalty is approached through intermediate ones. These are the ratio of each to the one
// before, the duality gap that is enough at each, and the share of the first penalty below which
// only rounding error is left.
inline constexpr double kWalkStep = 0.6, kWalkGap = 1e-4, kWalkFloor = 1e-14;

// Several penalties are solved before one check of all the features. These limit how many, and how
// small a share of the last penalty they may reach.
inline constexpr Index kMostAhead = 6;
inline constexpr double kFurthestAhead = 0.68;
inline constexpr double kFurthestGuess = 8;  // steps over which a gradient is extrapolated

// A feature joins the working set when its pull is this share of its penalty, less a little for
// each step that the set must serve, and may lose its slot when it has fallen well below that.
inline constexpr double kNearEntering = 0.96, kWiderPerStep = 0.01, kFallenBack = 0.2;
inline constexpr Index kLeastRecruits = 24;

// The working set is solved to this share of the tolerance, which leaves room for other features.
inline constexpr double kWorkingSetGap = 0.3;
inline constexpr int kMostIdleChecks = 3;

template <class Columns>
class PathSolver {
 public:
  PathSolver(Columns& columns, Index target, const LassoOptions& options)
      : columns_(columns),
        summary_(columns.summary),
        target_(target),
        options_(options),
        slot_of_(columns.features(), -1) {
    if (target < 0 || target >= summary_.y_norms.size()) refuse("there is no target ", target);
    find_unit_penalties();
    penalty_.positive = options.positive;
    columns_.start(target);
    rss_ = columns_.gradient(w_, gradient_);
    cross_ = gradient_;
    if ((unit_l1_.array() == 0).any()) {
      Index rounds = LassoOptions().max_rounds;
      solve(kInfinity, 0, rounds);
      null_objective_ = 0.5 * std::max(rss_, kLeastNullRss);
    }
    // If the unpenalised features fit every row, what is left of the gradient is rounding.
    const double rounding = 100 * gradient_rounding(w_);
    for (Index j = 0; j < columns.features(); ++j) {
      const double pull = penalty_.pull(gradient_[j]);
      if (unit_l1_[j] > 0 && pull > rounding) alpha_ = std::max(alpha_, pull / unit_l1_[j]);
    }
  }

  double alpha() const { return alpha_; }

  void start_from(const Vector& coef) {
    Indices fresh;
    const auto scaled = [&](Index j) {
      const double w = coef[j] * summary_.x_norms[j] * columns_.inverse_target_norm(target_);
      return columns_.inverse_norms[j] > 0 && (w > 0 || !options_.positive) ? w : 0;
    };
    for (Index j = 0; j < coef.size(); ++j) {
      // Such a start is worse than starting from zero.
      if (!(std::abs(scaled(j)) < kWildStart)) return;
      if (scaled(j) != 0 && slot_of_[j] < 0) fresh.push_back(j);
    }
    if (fresh.empty()) return;
    admit(fresh, {});
    for (Index slot = 0; slot < w_.size(); ++slot) w_[slot] = scaled(features_[slot]);
    rss_ = columns_.gradient(w_, gradient_);
    alpha_ = 0;
  }

  LassoPath follow(const Vector& alphas) {
    LassoPath fits;
    while (length(fits) < alphas.size()) {
      const Index done = length(fits);
      if constexpr (Columns::kHasRows) run_ahead(alphas.tail(alphas.size() - done), fits);
      if (length(fits) == done) fits.push_back(fit(alphas[done]));
    }
    return fits;
  }

 private:
  // Checking every feature is a pass over X, which costs more than solving. So this solves for
  // several penalties on one generous working set, checks them all in one pass, and keeps those
  // before the first that fails.
  void run_ahead(const VectorView& alphas, LassoPath& fits) {
    const Index count =
        (alphas.head(std::min(kMostAhead, alphas.size())).array() > kFurthestAhead * alpha_)
            .count();
    if (count < 2 || !has_gram_ || !(alphas[0] <= alpha_)) return;
    recruit(expected_gradient(alphas[count - 1]), alphas[count - 1], count);
    Matrix ws(w_.size(), count), gradients;
    Indices rounds;
    for (Index a = 0; a < count; ++a) {
      rounds.push_back(solve_working_set(alphas[a], options_.tolerance, options_.max_rounds));
      ws.col(a) = w_;
    }
    const Vector rss = columns_.gradients(ws, gradients);
    last_gradient_ = gradient_;
    last_alpha_ = alpha_;
    for (Index a = 0; a < count; ++a) {
      set_penalty(alpha_ = alphas[a]);
      w_ = ws.col(a);
      gradient_ = gradients.col(a);
      rss_ = rss[a];
      if (const double gap = relative_gap(alpha_); gap <= options_.tolerance) {
        fits.push_back(present_fit(gap, rounds[a]));
      } else {
        recruit(gradients.col(count - 1), alphas[count - 1], count);
        recruit(gradient_, alpha_);
        return;
      }
    }
  }

  LassoFit fit(double alpha) {
    Index rounds = options_.max_rounds;
    // A penalty far below the last is reached more quickly in steps. The steps end where only
    // rounding error is left.
    const double floor = std::max(alpha, kWalkFloor * alpha_);
    while (0.5 * alpha_ > floor && alpha_ < kInfinity && rounds > 1) {
      Index spare = rounds - 1;
      solve(kWalkStep * alpha_, std::max(options_.tolerance, kWalkGap), spare);
      rounds = spare + 1;
    }
    const double gap = solve(alpha, options_.tolerance, rounds);
    return present_fit(gap, options_.max_rounds - rounds);
  }

  LassoFit present_fit(double gap, Index rounds) const {
    LassoFit result;
    result.gap = gap;
    result.rounds = std::max<Index>(rounds, 1);
    for (Index slot = 0; slot < w_.size(); ++slot) {
      if (w_[slot] != 0) result.features.push_back(features_[slot]);
    }
    std::sort(result.features.begin(), result.features.end());
    result.coef.resize(length(result.features));
    for (Index k = 0; k < result.coef.size(); ++k) {
      const Index j = result.features[k];
      result.coef[k] = w_[slot_of_[j]] * summary_.y_norms[target_] / summary_.x_norms[j];
    }
    require_finite_coef(result.coef);
    const Centre mean{summary_.x_mean.origin(result.features),
                      summary_.x_mean.offset(result.features)};
    result.intercept = intercept_through(
        mean, {summary_.y_mean.origin[target_], summary_.y_mean.offset[target_]}, result.coef);
    return result;
  }

  // Finds the penalties of the scaled problem when alpha is 1.
  void find_unit_penalties() {
    const Index d = columns_.features();
    const Vector factor =
        options_.penalty_factor.size() > 0 ? options_.penalty_factor : Vector::Ones(d);
    const double unit = std::sqrt(summary_.weight);
    Vector per_norm = unit * columns_.inverse_norms;
    if (options_.standardize && options_.deviations.size() > 0)
      per_norm.array() *= options_.deviations.array();
    else if (options_.standardize)
      per_norm.array() *= summary_.standard_norms(options_.unscaled).array() / unit;
    const double per_target = unit * columns_.inverse_target_norm(target_);
    unit_l1_ =
        (options_.l1_ratio * per_target * factor.cwiseProduct(per_norm)).cwiseMin(kLargestSquare);
    unit_l2_ = ((1 - options_.l1_ratio) * factor.cwiseProduct(per_norm).cwiseProduct(per_norm))
                   .cwiseMin(kLargestSquare);
    // Constant features, and all of them for a constant target, have no gradient and never enter.
    unit_l1_ =
        (factor.array() > 0 || per_norm.array() == 0).select(unit_l1_.cwiseMax(kSmallestSquare), 0);
  }

  static double at(double alpha, double unit) {
    return unit > 0 ? std::min(alpha * unit, kHugePenalty) : 0;
  }

  // The gradient is piecewise linear in alpha, so two points predict who enters next.
  Vector expected_gradient(double alpha) const {
    if (!(last_alpha_ > alpha_ && alpha_ > alpha)) return gradient_;
    return gradient_ + std::min(kFurthestGuess, (alpha_ - alpha) / (last_alpha_ - alpha_)) *
                           (gradient_ - last_gradient_);
  }

  // Returns the relative gap, and takes the rounds used off `rounds`.
  double solve(double alpha, double tolerance, Index& rounds) {
    const Vector expected = expected_gradient(alpha);
    last_gradient_ = gradient_;
    last_alpha_ = alpha_;
    if (alpha < kInfinity) alpha_ = alpha;

    recruit(expected, alpha);
    double best_gap = kInfinity;
    for (int idle = 0;;) {
      const Vector before = w_;
      rounds -= std::max<Index>(solve_working_set(alpha, tolerance, rounds), 1);
      if (w_ != before) rss_ = columns_.gradient(w_, gradient_);
      const double gap = relative_gap(alpha);
      if (gap <= tolerance || rounds <= 0) return gap;
      idle = recruit(gradient_, alpha) || gap < 0.5 * best_gap ? 0 : idle + 1;
      best_gap = std::min(best_gap, gap);
      if (idle == kMostIdleChecks) return gap;
    }
  }

  void set_penalty(double alpha) {
    penalty_.l1 = unit_l1_(features_).unaryExpr([&](double unit) { return at(alpha, unit); });
    penalty_.l2 = unit_l2_(features_).unaryExpr([&](double unit) { return at(alpha, unit); });
  }

  Index solve_working_set(double alpha, double tolerance, Index rounds) {
    const Index size = w_.size();
    set_penalty(alpha);
    if (size == 0) return 0;
    if constexpr (Columns::kHasRows) {
      if (!has_gram_)
        return ResidualSolver(columns_, penalty_, w_)
            .solve(kWorkingSetGap * tolerance * null_objective_, rounds);
    }
    return gram_solver_.solve(gram_.topLeftCorner(size, size), Vector(cross_(features_)), penalty_,
                              w_, rounds);
  }

  double relative_gap(double alpha) const {
    const Vector inside = gradient_(features_);
    // Two ways of summing a gradient differ by rounding, so the check allows a little more.
    const double rounding = 4 * gradient_rounding(w_);
    double scale = dual_scale(penalty_, w_, inside, rounding);
    for (Index j = 0; j < gradient_.size(); ++j) {
      if (slot_of_[j] >= 0) continue;
      scale = feasible_scale(scale, penalty_.pull(gradient_[j]) - rounding, at(alpha, unit_l1_[j]));
    }
    // No gap can be certified below the rounding of the cross-products themselves.
    return std::max(duality_gap(penalty_, w_, inside, rss_, scale), kEpsilon * w_.squaredNorm()) /
           null_objective_;
  }

  // Brings the features nearest to entering into the working set. Returns whether any of them
  // should already have entered. The more `steps` of the path the set must serve, the more features
  // it takes.
  bool recruit(const VectorView& gradient, double alpha, Index steps = 1) {
    const double near = kNearEntering - kWiderPerStep * double(steps);
    const double rounding = gradient_rounding(w_);
    const auto pull_ratio = [&](Index j) {
      return (penalty_.pull(gradient[j]) - rounding) / std::max(at(alpha, unit_l1_[j]), kTiny);
    };
    std::vector<std::pair<double, Index>> candidates;
    for (Index j = 0; j < gradient.size(); ++j) {
      if (penalty_.pull(gradient[j]) - rounding <= near * at(alpha, unit_l1_[j]) ||
          slot_of_[j] >= 0)
        continue;
      candidates.emplace_back(-coarse(pull_ratio(j)), j);
    }
    const Index active = (w_.array() != 0).count();
    const auto last =
        candidates.begin() +
        std::min(length(candidates),
                 (1 + steps / 4) * (kLeastRecruits + (has_gram_ ? active / 4 : active)));
    std::partial_sort(candidates.begin(), last, candidates.end());
    Indices fresh, spare;
    for (auto item = candidates.begin(); item != last; ++item) fresh.push_back(item->second);
    for (Index slot = 0; slot < w_.size() && length(spare) < length(fresh); ++slot) {
      if (w_[slot] == 0 && pull_ratio(features_[slot]) < near - kFallenBack && alpha < recycled_at_)
        spare.push_back(slot);
    }
    // Slots are reused once for each penalty, so that the working set cannot cycle.
    recycled_at_ = std::min(recycled_at_, alpha);
    admit(fresh, spare);
    return !candidates.empty() && candidates.front().first <= -1;
  }

  // Puts features into these slots, and then into new ones.
  void admit(const Indices& fresh, Indices slots) {
    if (fresh.empty()) return;
    for (const Index slot : slots) slot_of_[features_[slot]] = -1;
    while (length(slots) < length(fresh)) {
      slots.push_back(length(features_));
      features_.emplace_back();
    }
    const Index size = length(features_);
    w_.conservativeResizeLike(Vector::Zero(size));
    for (Index k = 0; k < length(fresh); ++k) {
      features_[slots[k]] = fresh[k];
      slot_of_[fresh[k]] = slots[k];
    }
    columns_.load(slots, fresh);
    if constexpr (Columns::kHasRows) has_gram_ = size <= columns_.largest_gram();
    if (!has_gram_) return gram_.resize(0, 0);
    if (size > gram_.rows()) {
      const Index room = std::min(columns_.features(), size + size / 2);
      gram_.conservativeResize(room, room);
    }
    columns_.fill_gram(slots, gram_.topLeftCorner(size, size));
    for (Index j = 0; j < size; ++j) {
      for (const Index slot : slots) gram_(slot, j) = gram_(j, slot);
    }
  }

  Columns& columns_;
  const System& summary_;
  const Index target_;
  const LassoOptions& options_;
  Vector unit_l1_, unit_l2_, cross_;
  double null_objective_ = 0.5;

  // The gradients of all the features, at the last two penalties.
  Vector gradient_, last_gradient_;
  double rss_ = 0, alpha_ = 0, last_alpha_ = 0, recycled_at_ = kInfinity;

  // The working set.
  Indices features_, slot_of_;
  Vector w_;
  Penalty penalty_;
  bool has_gram_ = true;
  Matrix gram_;
  GramSolver gram_solver_;
};

}  // namespace bayeslin
