#include "core/stream/drift/fit_steps.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// One run of the filter: e / √F and ln F for each row, and what they add up to.
struct Innovations {
  Vector errors, logs;
  double dof = 0, noise = 0, deviance = kInfinity;
};

// The search is over θ in [0, top], where a step is unit (exp θ - 1). At θ = 1, a coefficient
// wanders in all the rows about as far as they could measure, so θ depends on no units and can
// reach zero.
class StepsEvidence {
 public:
  StepsEvidence(const Filter& start, const Observations& rows, std::optional<double> noise,
                double thrift)
      : start_(start),
        rows_(rows),
        noise_(noise),
        thrift_(thrift),
        units_(Vector::Zero(start.size())) {
    constexpr double kLargestStep = 1e8;  // between two rows, beside the noise
    double elapsed = 0, y_squares = 0;
    for (Index i = 0; i < rows.count(); ++i) {
      units_ += rows[i].precision * Numbers(rows.x(i), size()).cwiseAbs2();
      y_squares += rows[i].precision * square(rows[i].y);
      if (i > 0) elapsed += rows[i].elapsed;
    }
    for (double& unit : units_) unit = unit * elapsed > 1e-250 ? 1 / (unit * elapsed) : 0;
    least_squares_ = std::max(square(16 * kEpsilon) * y_squares, kSmallestSquare);
    top_ = std::log(kLargestStep * square(double(rows.count() + 1)));
  }

  Index size() const { return units_.size(); }
  double top() const { return top_; }
  double work() const { return 8 * volume(rows_.count(), size() + 8, size() + 8); }
  Vector steps(const Vector& at) const {
    Vector result = start_.steps();
    for (Index j = 0; j < size(); ++j) {
      if (units_[j] > 0) result[j] = units_[j] * std::expm1(at[j]);
    }
    return result;
  }
  Vector within_bounds(const Vector& at) const {
    return (units_.array() > 0).select(at.cwiseMax(0).cwiseMin(top_), 0);
  }
  Vector guess() const {
    Vector at = Vector::Zero(size());
    for (Index j = 0; j < size(); ++j) {
      if (units_[j] > 0) at[j] = std::min(std::log1p(start_.steps()[j] / units_[j]), top_);
    }
    return at;
  }

  Innovations run(const Vector& at) const {
    constexpr Index kRun = 256;
    const Index n = rows_.count();
    Innovations result{Vector::Zero(n), Vector::Zero(n)};
    Filter filter = start_;
    filter.set_steps(steps(at));
    Step found[kRun];
    for (Index first = 0; first < n; first += kRun) {
      poll_interrupt();
      filter.run(rows_, first, std::min(kRun, n - first), found);
      for (Index i = first; i < std::min(first + kRun, n); ++i) {
        const Observations::About& row = rows_[i];
        if (row.precision == 0) continue;
        const double variance = 1 + row.precision * found[i - first].leverage;
        result.dof += row.weight - (variance == kInfinity);
        if (variance == kInfinity) continue;
        result.errors[i] = (row.y - found[i - first].fitted) * std::sqrt(row.precision / variance);
        result.logs[i] = std::log(variance);
      }
    }
    const double squares = std::max(result.errors.squaredNorm(), least_squares_);
    result.noise = noise_.value_or(squares / result.dof);
    const double deviance =
        result.logs.sum() + (noise_ ? squares / *noise_ : result.dof * std::log(result.noise));
    if (std::isfinite(deviance) && result.dof > 0) result.deviance = deviance + thrift_ * at.sum();
    return result;
  }

  // The deviance's slope, and its expected curvature.
  std::pair<Vector, Matrix> derivatives(const Vector& at, const Innovations& here) const {
    constexpr double kNudge = 1e-5;
    const Index n = rows_.count();
    Vector slope = Vector::Zero(size());
    Matrix changes = Matrix::Zero(2 * n, size());
    parallel_for(size(), work() * double(size()), [&](Index j) {
      if (units_[j] == 0) return;
      Vector nudged = at;
      nudged[j] += kNudge;
      const Innovations there = run(nudged);
      if (there.dof != here.dof || there.deviance == kInfinity) return;
      slope[j] = (there.deviance - here.deviance) / kNudge;
      const double shift = noise_ ? 0 : (there.logs.sum() - here.logs.sum()) / here.dof;
      const double scale = std::sqrt(2 / here.noise) / kNudge;
      for (Index i = 0; i < n; ++i) {
        const double of_log = there.logs[i] - here.logs[i];
        changes(i, j) = scale * (there.errors[i] - here.errors[i] + here.errors[i] * of_log / 2);
        changes(n + i, j) = rows_[i].precision > 0 ? (of_log - shift) / kNudge : 0;
      }
    });
    return {slope, gram(changes)};
  }

 private:
  const Filter& start_;
  const Observations& rows_;
  std::optional<double> noise_;
  double thrift_;
  Vector units_;  // zero for a coefficient of whose steps the rows say nothing
  double least_squares_, top_;
};

// Newton's step within the bounds. Where the evidence is flat, the damping keeps it short.
Vector scoring_step(const Vector& at, double top, Vector& slope, Matrix curvature) {
  constexpr double kLongestMove = 3, kLeastCurvature = 1e-9;
  for (Index j = 0; j < at.size(); ++j) {
    if ((at[j] <= 0 && slope[j] > 0) || (at[j] >= top && slope[j] < 0)) {
      curvature.row(j).setZero();
      curvature.col(j).setZero();
      slope[j] = 0;
    }
    curvature(j, j) += std::abs(slope[j]) / kLongestMove + kLeastCurvature * (1 + curvature(j, j));
  }
  if (!cholesky(curvature)) return Vector::Zero(at.size());
  return -solve_upper(curvature, solve_upper_transposed(curvature, slope));
}

}  // namespace

void require_few_steps(Index size) {
  if (size > kMostLearnedSteps) {
    refuse("the drift can be learned for at most ", kMostLearnedSteps, " coefficients, not ", size,
           ". State drift, or use half_life=\"auto\"");
  }
}

StepsFit fit_steps(const Filter& start, const Observations& rows, std::optional<double> noise,
                   const StepsSearch& options) {
  const auto [most_rounds, tolerance, thrift] = options;
  require_few_steps(start.size());
  require_memory(double(rows.count()), double(start.size() + 2 * thread_count() + 2), 2,
                 "Use fewer rows");
  const StepsEvidence search(start, rows, noise, thrift);
  Vector at = search.guess();
  Innovations best = search.run(at);
  const auto try_at = [&](const Vector& wanted) {
    const Vector within = search.within_bounds(wanted);
    Innovations found = search.run(within);
    const double deviance = found.deviance;
    if (deviance < best.deviance) best = std::move(found), at = within;
    return deviance;
  };
  // From no walk to one as large as the noise at every row.
  constexpr int kGuesses = 4;
  for (int i = 0; i <= kGuesses; ++i)
    try_at(Vector::Constant(at.size(), 2 * std::log(double(rows.count() + 1)) * i / kGuesses));

  bool is_done = best.deviance == kInfinity;
  double promised = kInfinity;
  for (int round = 0; round < most_rounds && !is_done; ++round) {
    auto [slope, curvature] = search.derivatives(at, best);
    const Vector from = at, step = scoring_step(at, search.top(), slope, std::move(curvature));
    const double before = best.deviance;
    promised = -slope.dot(step);
    if (!(promised > tolerance)) {
      is_done = true;
      break;
    }
    // The expected curvature is not the true one, so a parabola through the step sets its length.
    constexpr double kShortest = 0.1, kLongest = 4, kHopeless = 1e-4;
    const double bend = try_at(from + step) - before + promised;
    double share = bend > 0 ? std::clamp(promised / (2 * bend), kShortest, kLongest) : kLongest;
    if (std::abs(share - 1) > 0.2) try_at(from + share * step);
    while (best.deviance == before && (share /= 4) > kHopeless) try_at(from + share * step);
    is_done = before - best.deviance < tolerance / 10;
  }
  // Where the noise is best taken as zero, the search creeps towards that without end, and gains
  // nothing that matters: a standard error is worth 1.
  constexpr double kNegligible = 0.05;
  return {search.steps(at), best.noise, best.dof, is_done || promised < kNegligible};
}

}  // namespace bayeslin
