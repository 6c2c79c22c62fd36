#include "core/evidence/dense.hpp"

#include "core/evidence/saturated.hpp"
#include "core/evidence/search.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::evidence {
namespace {

constexpr Index kMostDenseSteps = 200;  // a search needs about ten

// T with TTᵀ = A⁻¹, and ln |A|. Both leave out the columns that are redundant and unpenalised.
Matrix inverse_root(const Precision& precision, double& log_det) {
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

// One target's system with its penalty rows, and how many of its rows are repeats.
struct DenseProblem {
  Solver* solver;
  Index target;
  Penalties penalties;
  double unit = 1, repeats = 0;

  Solved solve(const Vector& strengths) const {
    const Index count = penalties.rows(), diagonal = length(penalties.features);
    std::optional<Solver> with_row;
    if (penalties.has_intercept_row()) {
      with_row.emplace(solver->system().with_intercept_row(target, penalties.intercept[0],
                                                           penalties.mean, strengths[count - 1]));
    }
    Solver& used = with_row ? *with_row : *solver;
    const System& system = used.system();
    const Solution solution = used.solve(penalties.prior(strengths), target, 1);
    const Vector coef = solution.coef.col(0);
    Solved solved;
    const Matrix inverse = inverse_root(*solution.precision, solved.log_det);

    // Each penalty row's value at the fit, and that row times a root of A⁻¹.
    Matrix whitened = Matrix::Zero(count, inverse.cols() + 1);
    solved.pulls.resize(count);
    for (Index i = 0; i < diagonal; ++i) {
      whitened.row(i).head(inverse.cols()) = inverse.row(penalties.features[i]);
      solved.pulls[i] = coef[penalties.features[i]];
    }
    if (const Matrix& root = penalties.root; root.rows() > 0) {
      whitened.block(diagonal, 0, root.rows(), inverse.cols()) = product(root, inverse);
      solved.pulls.segment(diagonal, root.rows()) = root * coef;
    }
    if (with_row) {
      whitened.row(count - 1) << -system.x_mean.origin.transpose() * inverse,
          1 / std::sqrt(system.weight);
      const TwoDoubles level{system.y_mean.origin[target], system.y_mean.offset[target]};
      solved.pulls[count - 1] = intercept_through(
          system.x_mean, level + TwoDoubles{-penalties.intercept[0], 0}, coef + penalties.mean);
      solved.log_det += std::log(system.weight);
    }
    const Vector roots = strengths.cwiseSqrt();
    solved.held = row_gram(roots.asDiagonal() * whitened);
    solved.pulls = roots.cwiseProduct(solved.pulls) / unit;

    const double flat = double(solution.precision->rank() - (count - with_row.has_value()));
    solved.dof = std::max(system.free_weight() - repeats - flat, kNoDof);
    solved.residual = square(std::sqrt(solution.rss[0] + solution.penalty[0]) / unit);
    solved.residual_error = square(std::sqrt(solution.rss[0]) / unit) * solution.noise_error[0];
    solved.rounding = double(system.features()) * solution.error;
    return solved;
  }

  // Whether it is wide, and every feature's strength is one multiple of that feature's base.
  bool can_narrow() const {
    const Index size = solver->system().features();
    const Index learned = penalties.learned.cols();
    return solver->system().is_wide() && length(penalties.features) == size &&
           learned == (penalties.stated.head(size).any() ? 0 : 1);
  }

  // Wide rows tell only of the coefficients in their own span, so the same criterion can be had
  // from a system with as many columns as there are rows. `storage` keeps that system.
  DenseProblem narrowed(std::optional<Solver>& storage) const {
    const System& system = solver->system();
    const Index size = system.features();
    const Vector base = penalties.learned.cols() > 0 ? penalties.learned.col(0) : penalties.stated;
    const Solver::Subspace& space = solver->subspace(base.head(size).cwiseSqrt());
    System small = space.system;
    small.rows = system.rows;
    small.uncounted = system.uncounted;
    if (penalties.has_intercept_row()) {
      // The prior's row reaches one more direction, in which the data is zero.
      const Vector mean = system.x_mean.origin.cwiseQuotient(space.scale);
      const Vector inside = transposed_product(space.basis, mean);
      const Index width = inside.size() + 1;
      small.x.conservativeResizeLike(Matrix::Zero(small.x.rows(), width));
      small.x_norms = column_norms(small.x);
      small.x_mean = Centre::zero(width);
      small.x_mean.origin << inside, (mean - product(space.basis, inside)).norm();
      const TwoDoubles level{system.y_mean.origin[target], system.y_mean.offset[target]};
      small.y_mean.origin[target] = intercept_through(system.x_mean, level, penalties.mean);
      small.y_mean.offset[target] = 0;
    }
    const Index width = small.features();
    Indices from(width, 0);
    if (penalties.has_intercept_row()) from.push_back(size);
    DenseProblem narrow{&storage.emplace(std::move(small)), target, penalties};
    Penalties& rows = narrow.penalties;
    rows.features.resize(width);  // every feature has a row, so these are still 0, 1, 2, ...
    rows.mean = Vector::Zero(width);
    rows.learned = penalties.learned(from, Eigen::all);
    rows.stated = penalties.stated(from);
    rows.learned.topRows(width) /= square(space.scale[0]);
    rows.stated.head(width) /= square(space.scale[0]);
    return narrow;
  }
};

// The variance of y about the prior's mean.
double total_variance(const System& system, Index target) {
  const double total = square(system.y_norms[target]) / std::max(system.free_weight(), 1.0);
  return total > 0 ? std::max(total, kSmallestSquare) : 1;
}

// Every penalty multiplied by exp(rise), within its limits.
Shapes raised(const Criterion& criterion, Shapes shapes, double rise) {
  for (Index t = 0; t < length(shapes); ++t) {
    const Variance& variance = criterion.variances()[t];
    double& scale = shapes[t].scales[0];
    scale = std::clamp(scale * std::exp(-rise / 2), variance.least, variance.most);
  }
  return shapes;
}

// Where no penalty has any say, so that the fit is that of least squares.
Shapes unshrunk(const Criterion& criterion, const DenseProblem& problem) {
  const System& system = problem.solver->system();
  const Penalties& penalties = problem.penalties;
  Shapes shapes = criterion.start();
  for (Index t = 0; t < length(shapes); ++t) {
    const bool is_noise = t == penalties.learned.cols();
    const Vector strengths = is_noise ? Vector(criterion.stated_noise(shapes) * penalties.stated)
                                      : Vector(penalties.learned.col(t));
    const Vector roots = penalties.prior(strengths).diagonal.cwiseSqrt();
    double say =
        penalties.has_intercept_row() ? std::sqrt(strengths.tail<1>()[0] / system.weight) : 0;
    for (Index j = 0; j < roots.size(); ++j) {
      if (system.x_norms[j] > 0) say = std::max(say, roots[j] / system.x_norms[j]);
    }
    shapes[t] = Shape::of(std::max(say / std::sqrt(kNoShrinking), 1.0));
  }
  return raised(criterion, std::move(shapes), 0);
}

// Raises all the penalties together, if need be, until the noise has this many degrees of freedom.
Shapes with_reserve(const Criterion& criterion, const Shapes& shapes, double reserve) {
  constexpr double kLongestRise = 256;
  const auto excess = [&](double rise) {
    return criterion.evaluate(raised(criterion, shapes, rise)).spare - reserve - kNoDof;
  };
  double low = 0, at_low = excess(low);
  for (double high = 1; at_low < 0 && high <= kLongestRise; high *= 2) {
    const double at_high = excess(high);
    if (at_high >= 0)
      return raised(criterion, shapes, find_root(excess, low, at_low, high, at_high));
    low = high;
    at_low = at_high;
  }
  return raised(criterion, shapes, low);
}

Shapes descend(const Criterion& criterion, Shapes start) {
  const Minimum first = minimise(criterion, {std::move(start)}, kMostDenseSteps);
  return try_weak_penalties(criterion, first, kMostDenseSteps).shapes;
}

// A stated prior that the data contradicts gives the evidence two peaks: fit the data, or call it
// all noise. So a noise that is searched starts from above, and then also from least squares.
// `problem` is the one that the criterion solves, which may have been narrowed from `posed`.
Shapes search_dense(const Criterion& criterion, DenseProblem& problem, const DenseProblem& posed) {
  const System& whole = posed.solver->system();
  constexpr double kSamePeak = 0.025;  // in ln σ
  const double free = whole.free_weight();
  const bool may_fit_every_row = std::min(free, double(whole.rows)) <= 2 * double(whole.features());
  if (!criterion.searches_noise() && !may_fit_every_row)
    return descend(criterion, criterion.start());

  const Shapes loose = unshrunk(criterion, posed);
  const Evaluation least_squares = criterion.evaluate(loose);
  const double rank = free - least_squares.spare;
  const double share = least_squares.misfit / square(whole.y_norms[problem.target] / problem.unit);
  problem.repeats = free - distinct_weight(whole, rank, share);
  const double spare = least_squares.spare - problem.repeats;
  double reserve = 0;
  if (spare < kHalfCoefficient) {
    const double flat = double(problem.solver->system().features() - problem.penalties.rows());
    reserve = reserved_dof(std::max(free - problem.repeats - flat, spare));
    if (!(reserve > kNoDof)) return criterion.start();
  }
  const auto settle = [&](Shapes start) {
    const Shapes found = descend(criterion, std::move(start));
    return reserve > 0 ? with_reserve(criterion, found, reserve) : found;
  };
  const Shapes from_above = settle(criterion.start());
  if (!criterion.searches_noise()) return from_above;
  Shapes start = criterion.start();
  const double noise = std::max(least_squares.misfit, kTiny) / std::max(spare, kNoDof);
  start.back() = reserve > 0 ? loose.back() : Shape::of(1 / std::sqrt(noise));
  start = raised(criterion, std::move(start), 0);
  if (std::abs(std::log(start.back().scales[0] / from_above.back().scales[0])) < kSamePeak)
    return from_above;
  const Shapes from_below = settle(std::move(start));
  const bool is_better =
      criterion.evaluate(from_below).value < criterion.evaluate(from_above).value;
  return is_better ? from_below : from_above;
}

}  // namespace

double weakest_direction(const System& system, const Priors& priors) {
  Vector is_number = (system.x_norms.array() > system.rounding().array()).cast<double>();
  is_number(priors.unscaled).setZero();
  for (const LearnedPenalty& penalty : priors.learned) is_number(penalty.features).setZero();
  Indices numbers;
  for (Index j = 0; j < is_number.size(); ++j)
    if (is_number[j] > 0) numbers.push_back(j);
  if (length(numbers) < 2 || length(numbers) >= system.rows) return 1;
  const Vector unscale = Vector(system.x_norms(numbers)).cwiseInverse();
  Matrix root =
      system.factored
          ? gram(system.x(Eigen::all, numbers) * unscale.asDiagonal())
          : Matrix(unscale.asDiagonal() * system.x(numbers, numbers) * unscale.asDiagonal());
  return cholesky(root) ? square(root.diagonal().minCoeff()) : 0;
}

LearnedPrior learn_dense(Solver& solver, Index target, const Priors& priors) {
  const System& system = solver.system();
  DenseProblem whole{&solver, target, Penalties::of(priors, system)};
  whole.penalties.shared.has_several_peaks =
      whole.penalties.shared.start > 0 && weakest_direction(system, priors) < kNearlyDependent;
  const bool searches_noise = !priors.noise && whole.penalties.moves_with_noise();
  double variance = priors.noise.value_or(total_variance(system, target));
  if (searches_noise && whole.penalties.has_intercept_row()) {
    const TwoDoubles level{system.y_mean.origin[target], system.y_mean.offset[target]};
    const double gap =
        intercept_through(system.x_mean, level, priors.stated.mean) - priors.intercept[0];
    variance = std::min(variance + square(gap) * system.weight / system.count(), kLargestValue);
  }
  const NoiseVariance noise{variance, !priors.noise, std::sqrt(variance)};
  const auto criterion_of = [&](DenseProblem& problem) {
    problem.unit = noise.unit;
    const Index size = problem.solver->system().features();
    const auto solve = [&](const Shapes&, const Vector& all) { return problem.solve(all); };
    return Criterion({}, problem.penalties, noise, system.count(), solve, volume(size, size, size));
  };

  const Criterion criterion = criterion_of(whole);
  Shapes shapes = criterion.start();
  const bool is_informative = priors.noise || searches_noise ||
                              (system.y_norms[target] > 0 && system.free_weight() > kNoDof);
  if (is_informative && !shapes.empty()) {
    std::optional<Solver> storage;
    DenseProblem problem = whole.can_narrow() ? whole.narrowed(storage) : whole;
    Criterion searched = criterion_of(problem);
    shapes = priors.noise ? descend(searched, shapes) : search_dense(searched, problem, whole);
    shapes = limit_shrinkage(searched, {shapes, 0}, kMostDenseSteps).shapes;
  }

  const bool fixes_noise = priors.noise || searches_noise;
  const double found = fixes_noise ? criterion.stated_noise(shapes) : 1;
  if (priors.plain == Priors::Plain::stated && priors.learned.empty() && priors.pinned.empty())
    return {fixes_noise ? priors.stated.at_noise(found) : priors.stated, std::nullopt, fixes_noise};
  Prior prior = whole.penalties.prior(criterion.strengths(shapes));
  prior.noise = found;
  return {std::move(prior), std::nullopt, fixes_noise};
}

double log_evidence(const System& system, const Prior& prior, const Solution& solution) {
  if (prior.log_det == -kInfinity || solution.precision->deficient()) return -kInfinity;
  return -0.5 *
         (system.free_weight() * (kLogTwoPi + std::log(prior.noise)) +
          2 * system.scaling.log_scales + (system.has_intercept ? std::log(system.weight) : 0) +
          solution.precision->log_det() - prior.log_det +
          (solution.rss[0] + solution.penalty[0]) / prior.noise);
}

}  // namespace bayeslin::evidence
