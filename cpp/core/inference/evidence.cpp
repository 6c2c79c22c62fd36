#include "core/inference/evidence.hpp"

#include <functional>

#include "core/base/errors.hpp"

namespace bayeslin {
namespace {

// Penalties on columns of unit norm. With no signal the evidence rises for ever with the penalty,
// and stopping here costs it about d / 10⁶ nats.
constexpr double kLargestPenalty = 1e6;
constexpr double kNoShrinking = 1e-9;  // leaves every direction that is more than rounding as it is
// Along a direction that the data leaves free, the solve loses digits as ε / √a.
constexpr double kSmallestWhenFree = 1e-14;

constexpr double kHalfCoefficient = 0.5;  // counts such as γ are whole, but for rounding
constexpr double kSettled = 1e-13;        // a step in a logarithm that changes no printed digit
// Two rows leave the evidence level. Rounding must not then choose, so the largest penalty wins.
constexpr double kLevel = 1e-10;
constexpr double kLargestLogNoise = 705;  // its exponential is below kLargestSquare

// When the features can fit every row, the evidence may leave no noise at all. The search then
// keeps this many degrees of freedom.
double reserved_dof(double available) {
  constexpr double kEnough = 5;  // a t distribution then has four moments
  return std::min(kEnough, available / 2);
}

// N, less any repeats among the rows of wide data. Such data is fitted exactly whatever its noise,
// so a repeat that is fitted too says nothing of the noise, though it counts towards N.
double distinct_weight(const System& system, double rank, double unexplained_share) {
  constexpr double kFittedExactly = 1e-12;  // of the squares of y
  const double free = system.free_weight(), rows = std::min(free, double(system.rows));
  const double varying = double((system.x_norms.array() > 0).count());
  const bool is_wide = rank < varying - kHalfCoefficient && rows <= std::min(2 * varying, 4 * rank);
  return is_wide && unexplained_share < kFittedExactly ? std::min(free, std::round(rank)) : free;
}

// A root of f between a and b, where f has the opposite signs fa and fb (the Illinois method:
// Dowell and Jarratt, 1971).
double find_root(const std::function<double(double)>& f, double a, double fa, double b, double fb) {
  constexpr int kMostSteps = 100;  // it needs about ten
  for (int step = 0; step < kMostSteps && std::abs(b - a) > kSettled; ++step) {
    const double c = b - fb * (b - a) / (fb - fa);
    if (!(std::abs(c - b) > kSettled / 10)) break;
    const double fc = f(c);
    if ((fc > 0) == (fb > 0)) {
      fa /= 2;
    } else {
      a = b;
      fa = fb;
    }
    b = c;
    fb = fc;
  }
  return b;
}

RidgeCurve make_curve(Solver& solver, const Vector& scale) {
  if (!solver.system().is_wide()) return {solver.system(), scale};
  const Solver::Subspace& space = solver.subspace(scale);
  return {space.system, Vector::Constant(space.system.features(), scale[0] / space.scale[0])};
}

}  // namespace

double log_evidence(const System& system, const Prior& prior, const Solution& solution,
                    Index column) {
  if (prior.log_det == -kInfinity || solution.precision->deficient()) return -kInfinity;
  return -0.5 *
         (system.free_weight() * (kLogTwoPi + std::log(prior.noise)) +
          2 * system.scaling.log_scales + (system.has_intercept ? std::log(system.weight) : 0) +
          solution.precision->log_det() - prior.log_det +
          (solution.rss[column] + solution.penalty[column]) / prior.noise);
}

PriorSearch::PriorSearch(Solver& solver, Vector scale)
    : system_(solver.system()), scale_(std::move(scale)), curve_(make_curve(solver, scale_)) {}

PriorSearch::Result PriorSearch::run(Index target, std::optional<double> noise) const {
  const auto at = [&](double log_a) { return curve_.at(std::exp(log_a), target); };
  double low = std::log(curve_.smallest_penalty());
  if (at(low).effective < double(curve_.size()) - kHalfCoefficient)
    low = std::max(low, std::log(kSmallestWhenFree));
  const double high = std::log(kLargestPenalty), unshrunk = std::max(low, std::log(kNoShrinking));
  const RidgeCurve::Point closest = at(unshrunk);
  const double rank = closest.effective, y_norm = system_.y_norms[target];
  const double free = distinct_weight(system_, rank, closest.objective - closest.penalty);

  // Minus twice the log evidence, up to a constant, and its slope in ln a.
  const double fit_weight = noise ? std::min(square(y_norm / std::sqrt(*noise)), kHuge) : 0;
  const auto cost = [&](const RidgeCurve::Point& p) {
    return p.log_det + (noise ? fit_weight * p.objective : free * std::log(p.objective));
  };
  const auto slope = [&](const RidgeCurve::Point& p) {
    const double rise = (noise ? fit_weight : free / p.objective) * p.penalty - p.effective;
    return std::abs(rise) < kLevel * p.effective ? 0 : rise;
  };

  constexpr double kSomeRank = 0.01;  // below this, every column is constant
  const bool is_informative = rank > kSomeRank && (noise || (y_norm > 0 && free > kNoDof));
  const bool reserves_dof = is_informative && !noise && free - rank < kHalfCoefficient;
  if (reserves_dof) {
    const auto spare = [&](double log_a) {
      return free - at(log_a).effective - reserved_dof(free);
    };
    const double at_low = spare(unshrunk), at_high = spare(high);
    low = at_low >= 0    ? unshrunk
          : at_high <= 0 ? high
                         : find_root(spare, unshrunk, at_low, high, at_high);
  }

  // Where the data cannot choose, each standardised coefficient gets the variance of the noise.
  double best = std::clamp(-std::log(system_.count()), low, high), best_cost = kInfinity;
  const auto consider = [&](double log_a) {
    const double value = cost(at(log_a));
    if (!(value < best_cost - kLevel)) return;
    best = log_a;
    best_cost = value;
  };
  if (is_informative) {
    // The evidence can have several peaks, each a few units of ln a wide.
    double right = high, right_slope = slope(at(high));
    if (right_slope <= 0) consider(high);
    while (right > low) {
      const double left = std::max(low, right - 1), left_slope = slope(at(left));
      if (left_slope < 0 && right_slope >= 0) {
        consider(find_root([&](double t) { return slope(at(t)); }, left, left_slope, right,
                           right_slope));
      }
      right = left;
      right_slope = left_slope;
    }
    if (right_slope >= 0) consider(low);
  }

  const RidgeCurve::Point point = at(best);
  Result result{
      Prior::from_diagonal((std::exp(best / 2) * scale_).cwiseAbs2(), Vector::Zero(scale_.size())),
      std::max(point.effective, 0.0), noise || (is_informative && (best > low || reserves_dof))};
  constexpr double kSmallestPrior = 1e-320;  // a subnormal number with three digits left
  if (!(result.prior.diagonal.array() > kSmallestPrior &&
        result.prior.diagonal.array() < kLargestSquare)
           .all()) {
    refuse("X is too large or too small for a prior to be learned on it. Rescale the data");
  }
  if (result.fixes_noise) {
    result.prior.noise =
        noise ? *noise : std::max(point.objective / free * square(y_norm), kSmallestSquare);
  }
  return result;
}

double search_noise(Solver& solver, const Prior& prior, Index target) {
  // In ln σ²: how far below the variance of y the noise can be told from rounding; the longest move
  // of one step; and how near two ends must be to count as one peak.
  constexpr double kDeepest = 100, kLongestMove = 20, kSamePeak = 0.05;
  constexpr double kLongestStride = 1e9;  // in fixed-point steps
  constexpr double kLeastDof = 1e-12;     // stands in for none, in a ratio
  const System& system = solver.system();
  const double rank = double(prior.rank());
  double free = system.free_weight();
  const double total = square(system.y_norms[target]) / std::max(free, 1.0);
  const double start = std::log(total > 0 ? std::max(total, kSmallestSquare) : 1);
  const double lowest = std::max(start - kDeepest, std::log(kSmallestSquare));

  struct Trial {
    double step, cost, dof, rss;  // the step in ln σ² that the fixed point asks for
  };
  double reserve = 0;
  const auto attempt = [&](double log_noise) -> Trial {
    const Prior penalty = prior.at_noise(std::exp(log_noise));
    const Solution solution = solver.solve(penalty, target, 1);
    const Precision& precision = *solution.precision;
    const double dof = free - precision.effective_coefficients(penalty);
    const double log_det = precision.deficient() ? 2 * precision.root.diagonal().array().log().sum()
                                                 : precision.log_det();
    const double step = std::log(solution.rss[0] / std::max(dof, kLeastDof)) - log_noise;
    return {reserve > 0 ? std::max(step, std::log(reserve / std::max(dof, kLeastDof))) : step,
            (free - rank) * log_noise + log_det +
                (solution.rss[0] + solution.penalty[0]) / penalty.noise,
            dof, solution.rss[0]};
  };
  // Follows the fixed point, with longer and longer strides, until it has been bracketed.
  const auto settle = [&](double t) {
    double step = attempt(t).step;
    for (double stride = 1; std::abs(step) > kSettled && stride < kLongestStride; stride *= 2) {
      const double next = std::clamp(t + std::clamp(stride * step, -kLongestMove, kLongestMove),
                                     lowest, kLargestLogNoise);
      if (next == t) break;
      const double next_step = attempt(next).step;
      if ((next_step > 0) != (step > 0)) {
        return find_root([&](double u) { return attempt(u).step; }, t, step, next, next_step);
      }
      t = next;
      step = next_step;
    }
    return t;
  };

  // So little noise that the prior has no say: the fit is least squares.
  double say = 0;
  for (Index j = 0; j < prior.size(); ++j) {
    if (system.x_norms[j] > 0)
      say = std::max(say, std::sqrt(prior.diagonal[j]) / system.x_norms[j]);
  }
  const double quiet =
      std::clamp(std::log(prior.noise) - 2 * std::log(say) + std::log(kNoShrinking), lowest, start);
  Trial unshrunk = attempt(quiet);
  const double fitted = free - unshrunk.dof;
  free = distinct_weight(system, fitted, unshrunk.rss / square(system.y_norms[target]));
  unshrunk.dof = free - fitted;
  if (unshrunk.dof < kHalfCoefficient) {
    const double available = free - (double(prior.size()) - rank);
    reserve = reserved_dof(std::max(available, unshrunk.dof));
    if (!(reserve > kNoDof)) return std::exp(start);
  }
  // A prior that the data contradicts gives two peaks: fit the data, or call it all noise.
  const double from_above = settle(start),
               from_least_squares = std::max(quiet + unshrunk.step, lowest);
  if (std::abs(from_above - from_least_squares) < kSamePeak) return std::exp(from_above);
  const double from_below =
      settle(reserve > 0 ? quiet : std::min(from_least_squares, kLargestLogNoise));
  const bool is_better = attempt(from_below).cost < attempt(from_above).cost;
  return std::exp(is_better ? from_below : from_above);
}

}  // namespace bayeslin
