#include "core/inference/smoothness.hpp"

#include <algorithm>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin {
namespace {

// Features with the penalty exp(ρ) times `base`. Beyond the limits of ρ, nothing changes.
struct PenaltyGroup {
  Indices features;
  Vector base;
  double low, high;
};

class SmoothnessSearch {
 public:
  struct Point {
    Vector logs;
    double cost, rounding;       // minus twice the log evidence, and its error
    double effective, rss, fit;  // γ of all the features, RSS and Q
    Vector decided, spent;       // γ and c‖u‖², of each group
    Matrix curvature;
  };

  SmoothnessSearch(Solver& solver, Index target, std::vector<PenaltyGroup> groups)
      : solver_(solver), target_(target), groups_(std::move(groups)) {}

  Vector fixed;                 // the penalties that are not searched
  std::optional<double> noise;  // learned if absent

  Prior prior_at(const Vector& logs) const {
    Vector diagonal = fixed;
    for (Index g = 0; g < logs.size(); ++g) {
      const PenaltyGroup& group = groups_[g];
      for (Index i = 0; i < group.base.size(); ++i)
        diagonal[group.features[i]] = std::exp(logs[g]) * group.base[i];
    }
    return Prior::from_diagonal(std::move(diagonal), Vector::Zero(fixed.size()));
  }

  Point at(Vector logs) const {
    poll_interrupt();
    const Index count = logs.size(), size = fixed.size();
    for (Index g = 0; g < count; ++g)
      logs[g] = std::clamp(logs[g], groups_[g].low, groups_[g].high);
    const Prior prior = prior_at(logs);
    const Solution solution = solver_.solve(prior, target_, 1);
    const Vector roots = prior.diagonal.cwiseSqrt(), u = roots.cwiseProduct(solution.coef.col(0));
    double log_det;
    const Matrix m = row_gram(roots.asDiagonal() * inverse_root(*solution.precision, log_det));
    const double rank = double(solution.precision->rank()), flat = rank - double(prior.rank());
    const double free = std::max(solver_.system().free_weight() - flat, kNoDof);
    const double rss = solution.rss[0], fit = rss + solution.penalty[0];
    const double c = noise ? 1 / *noise : free / fit,
                 of_fit = noise ? c * fit : free * std::log(fit);

    Point point{logs, log_det + of_fit, 0, std::max(rank - m.trace(), 0.0), rss, fit, {}, {}, {}};
    point.rounding = 16 * kEpsilon * (std::abs(log_det) + std::abs(of_fit) + c * fit) +
                     c * rss * solution.noise_error[0] + double(size) * solution.error;
    point.decided = point.spent = Vector::Zero(count);
    point.curvature.setZero(count, count);
    for (Index g = 0; g < count; ++g) {
      point.cost -= double(length(groups_[g].features)) * logs[g];
      for (const Index j : groups_[g].features) {
        point.decided[g] += 1 - m(j, j);
        point.spent[g] += c * square(u[j]);
        point.curvature(g, g) += m(j, j) + c * square(u[j]);
        for (Index h = 0; h < count; ++h) {
          for (const Index i : groups_[h].features)
            point.curvature(h, g) -= m(i, j) * (m(i, j) + 2 * c * u[i] * u[j]);
        }
      }
    }
    for (Index g = 0; g < count && !noise; ++g)
      point.curvature.col(g) -= point.spent * (point.spent[g] / free);
    return point;
  }

  Point approach(Point point) const {
    constexpr int kMostSteps = 6;
    for (int step = 0; step < kMostSteps; ++step) {
      Vector logs = point.logs;
      for (Index g = 0; g < logs.size(); ++g) {
        const double ratio = std::max(point.decided[g], kTiny) / std::max(point.spent[g], kTiny);
        logs[g] += std::clamp(std::log(ratio), -kLongestStep, kLongestStep);
      }
      Point next = at(logs);
      if (!(next.cost < point.cost)) break;
      point = std::move(next);
    }
    return point;
  }

  Point finish(Point point) const {
    constexpr int kMostSteps = 200, kMostHalvings = 12;  // it needs about ten steps
    constexpr int kBlindSteps = 3;                       // whose gain is lost in rounding
    constexpr double kNoGain = 1e-18;
    for (int step = 0, blind = 0; step < kMostSteps && blind < kBlindSteps; ++step) {
      Vector move = newton_step(point);
      const double gain = move.dot(point.decided - point.spent);
      if (!(gain > kNoGain)) break;
      blind += gain < point.rounding && move.cwiseAbs().maxCoeff() < 0.5;
      Point next = at(point.logs + move);
      for (int halving = 0; !(next.cost <= point.cost + point.rounding); ++halving) {
        if (halving == kMostHalvings) return point;
        next = at(point.logs + (move /= 2));
      }
      point = std::move(next);
    }
    return point;
  }

 private:
  static constexpr double kLongestStep = 4;

  // T with TTᵀ = A⁻¹, and ln |A|. Both leave out the columns that are redundant and unpenalised.
  static Matrix inverse_root(const Precision& precision, double& log_det) {
    const Index size = precision.size();
    if (const auto* deficient = precision.deficient()) {
      log_det = 2 * precision.root.diagonal().array().log().sum();
      Matrix all = Matrix::Zero(size, precision.rank());
      for (Index i = 0; i < precision.rank(); ++i)
        all.row(deficient->kept[i]) = precision.whitener().row(i);
      return all;
    }
    log_det = precision.log_det();
    return precision.subspace() ? precision.correlate_normals(Matrix::Identity(size, size))
                                : precision.whitener();
  }

  // With the curvature made positive, over the groups that do not press on a limit.
  Vector newton_step(const Point& point) const {
    constexpr double kFlat = 1e-10, kFaded = 1e-3;
    const Index count = point.logs.size();
    Vector downhill = point.decided - point.spent;
    Matrix curvature = point.curvature;
    Vector move = Vector::Zero(count);
    for (Index g = 0; g < count; ++g) {
      const bool is_held = point.logs[g] == (downhill[g] > 0 ? groups_[g].high : groups_[g].low);
      // A group that is all but gone would creep to its limit one unit a step.
      const bool fades =
          point.decided[g] < kFaded && point.spent[g] < (1 - kFaded) * point.decided[g];
      if (!is_held && !fades) continue;
      move[g] = is_held ? 0 : kLongestStep;
      downhill[g] = 0;
      curvature.row(g).setZero();
      curvature.col(g).setZero();
    }
    const Spectrum spectrum = symmetric_spectrum(curvature);
    for (Index i = 0; i < count; ++i) {
      const auto axis = spectrum.vectors.col(i);
      const double distance = axis.dot(downhill) / std::max(std::abs(spectrum.values[i]), kFlat);
      move += std::clamp(distance, -kLongestStep, kLongestStep) * axis;
    }
    return move;
  }

  Solver& solver_;
  Index target_;
  std::vector<PenaltyGroup> groups_;
};

// The limits are those of evidence.cpp, for the group's largest column and its smallest.
PenaltyGroup penalty_group(const System& system, Indices features, Vector base, double& start) {
  constexpr double kHoldsAll = 1e6, kHoldsNothing = 1e-9;
  const Vector rounding = system.rounding();
  std::vector<double> logs;
  for (Index i = 0; i < base.size(); ++i) {
    if (const Index j = features[i]; system.x_norms[j] > rounding[j])
      logs.push_back(2 * std::log(system.x_norms[j]) - std::log(base[i]));
  }
  // No row says anything of these. Each coefficient gets the variance of the noise.
  if (logs.empty()) return {std::move(features), std::move(base), start, start};
  std::sort(logs.begin(), logs.end());
  start = std::min(start + logs.back(), logs[logs.size() / 2]);
  return {std::move(features), std::move(base), logs.front() + std::log(kHoldsNothing),
          logs.back() + std::log(kHoldsAll)};
}

}  // namespace

PriorSearch::Result search_smoothness(Solver& solver, Index target, const Curves& curves,
                                      const Prior& stated, const Vector& scale,
                                      std::optional<double> noise, const Vector& from) {
  const System& system = solver.system();
  const Index size = system.features();
  if (!stated.is_diagonal())
    refuse("beside a spline, prior_precision must be one number, or one for each feature");
  Vector others = Vector::Ones(size), start = Vector::Zero(length(curves) + 1);
  std::vector<PenaltyGroup> groups;
  for (const auto& [first, count] : curves) {
    if (first < 0 || count < 1 || count > size - first) refuse("a curve is out of range");
    Indices features;
    for (Index j = first; j < first + count; ++j) features.push_back(j);
    others.segment(first, count).setZero();
    groups.push_back(penalty_group(system, features, Vector::Ones(count), start[length(groups)]));
    if (from.size() == 0) continue;
    constexpr double kFurthestFall = 9;
    const double own = start[length(groups) - 1] = std::log(from[first]);
    groups.back().low = std::clamp(own - kFurthestFall, groups.back().low, groups.back().high);
  }
  if (scale.size() > 0 && others.any()) {
    Indices features;
    for (Index j = 0; j < size; ++j) {
      if (others[j] > 0) features.push_back(j);
    }
    double& own = start[length(groups)] = -std::log(system.weight);
    groups.push_back(penalty_group(system, features, Vector(scale(features)).cwiseAbs2(), own));
    // Beside a feature that dwarfs the noise, even a slight penalty would pass for noise.
    constexpr double kLeastPlain = 1e-13, kLeastPrecise = 1e-20;
    if (PenaltyGroup& group = groups.back(); group.low < group.high)
      group.low = std::min(group.low, std::log(system.factored ? kLeastPrecise : kLeastPlain));
  }
  start.conservativeResize(length(groups));
  const Vector precision = scale.size() > 0
                               ? Vector::Zero(size)
                               : Vector(others.cwiseProduct(stated.diagonal) / stated.noise);

  SmoothnessSearch search(solver, target, std::move(groups));
  const double free = system.free_weight();
  const bool is_informative = noise || (system.y_norms[target] > 0 && free > kNoDof);
  search.noise = noise;
  search.fixed = precision * noise.value_or(0);
  SmoothnessSearch::Point point = search.at(start);
  const auto noise_at = [&](const SmoothnessSearch::Point& p) {
    return std::max(p.rss / std::max(free - p.effective, kNoDof), kSmallestSquare);
  };
  if (is_informative) point = search.finish(search.approach(std::move(point)));

  // A stated Λ₀ is a penalty that moves with the noise, so the two are brought to agree in turn.
  constexpr int kMostRounds = 200;
  constexpr double kAgreed = 1e-10;
  for (int round = 0; !noise && precision.any() && round < kMostRounds; ++round) {
    const double next = noise_at(point);
    if (search.noise && std::abs(next / *search.noise - 1) < kAgreed) break;
    search.noise = next;
    search.fixed = precision * next;
    point = search.finish(search.at(point.logs));
  }

  // If the features can fit every row, the evidence may leave no noise at all. All the penalties
  // then rise together until some degrees of freedom are left.
  constexpr double kEnoughDof = 5, kRise = 0.25;
  if (!noise && is_informative && free < double(size) + 0.5) {
    const double reserve = std::min(kEnoughDof, free / 2);
    while (free - point.effective < reserve) {
      SmoothnessSearch::Point next = search.at(point.logs.array() + kRise);
      if (next.logs == point.logs) break;
      point = std::move(next);
    }
  }
  PriorSearch::Result result{search.prior_at(point.logs), point.effective,
                             search.noise.has_value()};
  result.prior.noise = search.noise.value_or(1);
  return result;
}

}  // namespace bayeslin
