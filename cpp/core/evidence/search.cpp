#include "core/evidence/search.hpp"

#include <numeric>

#include "core/base/parallel.hpp"
#include "core/evidence/quadratic_model.hpp"
#include "core/linalg/triangular.hpp"
#include "core/terms/shrinkage.hpp"

namespace bayeslin::evidence {
namespace {

// The shape of Λ = basis · root.
Shape turned_shape(const Matrix& basis, const Matrix& root, const Variance& variance) {
  if (root.size() == 1)
    return Shape::of(std::clamp(std::abs(root(0, 0)), variance.least, variance.most));
  const Spectrum spectrum = spectrum_of_gram(root.transpose(), kInfinity);
  Indices order(root.cols());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return spectrum.values[a] > spectrum.values[b]; });
  const Matrix vectors = product(basis, spectrum.vectors);
  Shape shape{vectors, spectrum.values};
  for (Index k = 0; k < root.cols(); ++k) {
    shape.basis.col(k) = vectors.col(order[k]);
    shape.scales[k] = std::sqrt(spectrum.values[order[k]]);
  }
  return shape;
}

// (matrix + floor I) to a power, with any negative eigenvalue taken for rounding.
Matrix lifted_power(const Matrix& matrix, double floor, double power) {
  if (matrix.size() == 1)
    return Matrix::Constant(1, 1, std::pow(std::max(matrix(0, 0), 0.0) + floor, power));
  const Spectrum spectrum = symmetric_spectrum(matrix);
  Matrix half = spectrum.vectors;
  for (Index k = 0; k < half.cols(); ++k)
    half.col(k) *= std::pow(std::max(spectrum.values[k], 0.0) + floor, power / 2);
  return row_gram(half);
}

class Search {
 public:
  Search(const Criterion& criterion, Shapes start)
      : criterion_(criterion), variances_(criterion.variances()), entries_(criterion.entries()) {
    for (Index t = 0; t < length(start); ++t)
      if (variances_[t].is_penalty()) start[t] = turned_shape({}, start[t].scales, variances_[t]);
    here_ = evaluate(shapes_ = std::move(start));
  }

  Search(const Criterion& criterion, const Minimum& minimum)
      : criterion_(criterion),
        variances_(criterion.variances()),
        entries_(criterion.entries()),
        shapes_(minimum.evaluated),
        here_(minimum.evaluation) {}

  Matrix hessian_in(const Indices& entries, bool is_exact) {
    Vector units = Vector::Zero(length(entries_));
    units(entries) = step_units()(entries);
    const Matrix whole = is_exact ? differenced(units) : hessian();
    return whole(entries, entries);
  }

  Minimum run(Index most_steps) {
    if (here_.value == kInfinity) return {shapes_, kInfinity, kInfinity, evaluations_, -1};
    if (entries_.empty()) return {shapes_, here_.value, 0, evaluations_, -1};
    while (most_steps > 0 && (rescale() || step_in_variances())) --most_steps;
    // A gain of g is a move of √g standard errors.
    double tolerance = criterion_.flops() < kCheapFlops ? 1e-13 : 1e-6;
    // Where the criterion is an estimate, so is its gradient. The last step is taken all the same.
    constexpr double kEstimated = 1e-3;
    if (criterion_.has_groups() && here_.rounding > kEstimated) tolerance = kEstimated;
    constexpr double kLeastRadius = 1e-7, kLargestRadius = 4;
    constexpr int kMostPoorSteps = 3;
    // A variance is known to 1/√G of a unit, and so a Λ near zero to the root of that.
    double radius = 0, last_gain = kInfinity;
    for (Index t = 0; t < length(shapes_); ++t)
      radius = std::max(radius, std::min(1.0, 2 / std::sqrt(std::sqrt(groups(t)))));
    int poor_steps = 0;
    for (;;) {
      const Vector units = step_units();
      const bool needs_differences = criterion_.has_groups() && poor_steps >= kMostPoorSteps;
      const bool is_exact = needs_differences || !criterion_.has_groups();
      const Matrix curvature = needs_differences ? differenced(units) : hessian();
      const QuadraticModel model(
          units.cwiseProduct(gradient_of(here_, shapes_, Vector::Zero(units.size()))),
          units.asDiagonal() * curvature * units.asDiagonal());
      const Vector best = model.step_within(1);
      const double best_gain = model.gain(best);
      if (!(best_gain > tolerance)) {
        constexpr double kShort = 0.01;  // a longer step with no gain follows only rounding
        return finish(best.norm() < kShort ? moved(units.cwiseProduct(best)) : shapes_, best_gain);
      }
      poor_steps += best_gain < 1 && best_gain > 0.1 * last_gain;
      last_gain = best_gain;
      for (bool has_moved = false; !has_moved;) {
        if (most_steps-- <= 0 || radius < kLeastRadius) return finish(shapes_, best_gain);
        const Vector wanted = model.step_within(radius), step = within_limits(wanted, units);
        Shapes shapes = moved(units.cwiseProduct(step));
        Evaluation there = evaluate(shapes);
        const double rounding = here_.rounding;
        const double share =
            (here_.value - there.value + rounding) / (std::max(model.gain(step), 0.0) + rounding);
        if (share < 0.25) radius = 0.4 * wanted.norm();
        if (share > 0.75) radius = std::min(std::max(radius, 2 * wanted.norm()), kLargestRadius);
        if (!(has_moved = share > 0.01)) continue;
        shapes_ = std::move(shapes);
        here_ = std::move(there);
        if (is_exact && best_gain < rounding) return finish(shapes_, best_gain);
      }
    }
  }

 private:
  Evaluation evaluate(const Shapes& shapes) {
    poll_interrupt();
    ++evaluations_;
    return criterion_.evaluate(shapes);
  }

  double groups(Index term) const { return variances_[term].count; }

  // Takes the multiplicative step, if the answer is far off and that step helps.
  bool rescale() {
    constexpr double kFar = 0.25, kFloor = 1e-4;  // both for a group
    Shapes shapes = shapes_;
    bool is_far = false;
    for (Index t = 0; t < length(shapes); ++t) {
      const Vector& scales = shapes_[t].scales;
      const auto relative = [&](const Matrix& sums) -> Matrix {
        return scales.asDiagonal() * sums * scales.asDiagonal() / groups(t);
      };
      const Matrix expected = relative(here_.expected[t]), observed = relative(here_.observed[t]);
      is_far = is_far || (!is_at_limit(t) && (expected - observed).cwiseAbs().maxCoeff() > kFar);
      const Matrix ratio =
          product(lifted_power(expected, kFloor, -0.5), lifted_power(observed, kFloor, 0.5));
      shapes[t] = turned_shape(shapes_[t].basis, scales.asDiagonal() * ratio, variances_[t]);
    }
    return is_far && moves_to(std::move(shapes), 0);
  }

  // Takes Newton's step in Γ itself, while much is to be gained. Over many groups the criterion is
  // nearly quadratic in Γ, and so quartic in a Λ that has far to shrink.
  bool step_in_variances() {
    constexpr double kMuch = 2, kFloor = 1e-6;
    const Index count = length(entries_);
    Matrix root = here_.information, gradient(count, 1);
    if (!cholesky(root)) return false;
    for (Index k = 0; k < count; ++k) {
      const auto [t, i, j] = entries_[k];
      gradient(k, 0) = (i == j ? 1 : 2) * here_.gradient(t)(i, j);
    }
    const Matrix step = solve_upper(root, solve_upper_transposed(root, gradient));
    Shapes shapes = shapes_;
    Vector taken(count);
    for (Index t = 0; t < length(shapes); ++t) {
      const Vector before = shapes_[t].scales.cwiseAbs2();
      Matrix variances = before.asDiagonal();
      for (Index k = 0; k < count; ++k) {
        const auto [term, i, j] = entries_[k];
        if (term == t) variances(j, i) = variances(i, j) -= step(k, 0);
      }
      const Matrix new_root = lifted_power(variances, kFloor * before.minCoeff(), 0.5);
      shapes[t] = turned_shape(shapes_[t].basis, new_root, variances_[t]);
      variances = row_gram(new_root.size() == 1 ? shapes[t].root() : new_root);
      variances.diagonal() -= before;
      for (Index k = 0; k < count; ++k)
        if (entries_[k].term == t) taken[k] = variances(entries_[k].row, entries_[k].column);
    }
    const double gain = -gradient.col(0).dot(taken) - 0.5 * product(root, taken).squaredNorm();
    return gain > kMuch && moves_to(std::move(shapes), gain / 4);
  }

  bool moves_to(Shapes shapes, double least_gain) {
    Evaluation there = evaluate(shapes);
    if (!(there.value < here_.value - least_gain)) return false;
    shapes_ = std::move(shapes);
    here_ = std::move(there);
    return true;
  }

  double largest_scale() const {
    double largest = 1;
    for (Index t = 0; t < length(shapes_); ++t)
      if (!variances_[t].is_penalty()) largest = std::max(largest, shapes_[t].scales.maxCoeff());
    return largest;
  }

  // Whether a penalty is at one of its limits, and the gradient would take it further.
  bool is_at_limit(Index t) const {
    constexpr double kNear = 1 + 1e-9;
    if (!variances_[t].is_penalty()) return false;
    const double scale = shapes_[t].scales[0];
    return here_.expected[t](0, 0) < here_.observed[t](0, 0) ? scale * kNear >= variances_[t].most
                                                             : scale <= variances_[t].least * kNear;
  }

  // Shortens each entry of a step, which is in these units, that would take a penalty past a limit.
  Vector within_limits(Vector step, const Vector& units) const {
    for (Index k = 0; k < step.size(); ++k) {
      const Variance& variance = variances_[entries_[k].term];
      if (!variance.is_penalty() || units[k] == 0) continue;
      const double scale = shapes_[entries_[k].term].scales[0];
      const double reached = std::clamp(scale + units[k] * step[k], variance.least, variance.most);
      if (reached != scale + units[k] * step[k]) step[k] = (reached - scale) / units[k];
    }
    return step;
  }

  // The size of a large step in each entry of Δ: the deviation of a group's own estimate. It is
  // zero for a penalty that must stay at its limit.
  Vector step_units() const {
    const double largest = largest_scale();
    Vector units(length(entries_));
    for (Index k = 0; k < units.size(); ++k) {
      const auto [t, i, j] = entries_[k];
      const double widest = 10 * (variances_[t].is_penalty() ? variances_[t].most : largest);
      const double precision = std::max(here_.expected[t](i, i) / groups(t), 1 / square(widest));
      units[k] = is_at_limit(t) ? 0 : 1 / std::sqrt(precision);
    }
    return units;
  }

  Matrix moved_root(Index term, const Vector& step) const {
    Matrix root = shapes_[term].scales.asDiagonal();
    for (Index k = 0; k < step.size(); ++k)
      if (entries_[k].term == term) root(entries_[k].row, entries_[k].column) += step[k];
    return root;
  }

  Shapes moved(const Vector& step) const {
    Shapes shapes;
    for (Index t = 0; t < length(shapes_); ++t)
      shapes.push_back(turned_shape(shapes_[t].basis, moved_root(t, step), variances_[t]));
    return shapes;
  }

  // In Δ, at `step`, from the evaluation of the shapes that it leads to.
  Vector gradient_of(const Evaluation& at, const Shapes& shapes, const Vector& step) const {
    std::vector<Matrix> slopes;
    for (Index t = 0; t < length(shapes); ++t) {
      Matrix gradient = at.gradient(t);
      if (gradient.size() > 1 && &shapes != &shapes_) {
        const Matrix turn = transposed_product(shapes[t].basis, shapes_[t].basis);
        gradient = transposed_product(turn, product(gradient, turn));
      }
      slopes.push_back(2 * product(gradient, moved_root(t, step)));
    }
    Vector gradient(step.size());
    for (Index k = 0; k < step.size(); ++k)
      gradient[k] = slopes[entries_[k].term](entries_[k].row, entries_[k].column);
    return gradient;
  }

  Matrix hessian() const {
    const Index count = length(entries_);
    Vector rates(count);  // of each entry of Γ, in its entry of Δ
    for (Index k = 0; k < count; ++k) {
      const auto [t, i, j] = entries_[k];
      rates[k] = (i == j ? 2 : 1) * shapes_[t].scales[j];
    }
    Matrix hessian = rates.asDiagonal() * (here_.information + here_.excess) * rates.asDiagonal();
    for (Index k = 0; k < count; ++k) {
      const auto [t, i, j] = entries_[k];
      for (Index l = 0; l < count; ++l) {
        const Index row = entries_[l].row;
        if (entries_[l].term == t && entries_[l].column == j)
          hessian(k, l) += 2 * (here_.expected[t](i, row) - here_.observed[t](i, row));
      }
    }
    return hessian;
  }

  // The Hessian itself, by differences of the gradient.
  Matrix differenced(const Vector& units) {
    constexpr double kStep = 1e-5;
    const Index count = units.size();
    const Vector gradient = gradient_of(here_, shapes_, Vector::Zero(count));
    Matrix found = Matrix::Zero(count, count);
    for (Index k = 0; k < count; ++k) {
      if (units[k] == 0) continue;
      Vector step = Vector::Zero(count);
      step[k] = kStep * units[k];
      const Shapes shapes = moved(step);
      const Evaluation there = evaluate(shapes);
      if (there.value == kInfinity) return hessian();
      found.col(k) = (gradient_of(there, shapes, step) - gradient) / step[k];
    }
    return 0.5 * (found + found.transpose());
  }

  Minimum finish(Shapes shapes, double remaining) const {
    constexpr double kNegligible = 1e-8;  // the share of its own estimate that a group would keep
    for (Index t = 0; t < length(shapes) && !variances_[t].is_penalty(); ++t) {
      const Vector precisions = here_.expected[t].diagonal() / groups(t);
      Vector& scales = shapes[t].scales;
      for (Index k = 0; k < scales.size(); ++k) {
        // The last step may have turned the small directions among themselves.
        if (square(scales[k]) * precisions.tail(scales.size() - k).maxCoeff() < kNegligible)
          scales[k] = 0;
      }
    }
    const Index unknown = undetermined(shapes);
    return {std::move(shapes), here_.value, remaining, evaluations_, unknown, shapes_, here_};
  }

  // A group term whose Γ can move without changing the fit, or -1. Either the fixed effects hide
  // one of its directions, or the information is singular over the entries that are not held at
  // zero.
  Index undetermined(const Shapes& shapes) const {
    constexpr double kNothing = 1e-9;
    Indices open;
    std::vector<double> units;
    for (Index k = 0; k < length(entries_); ++k) {
      const auto [t, i, j] = entries_[k];
      if (variances_[t].is_penalty()) break;
      const Matrix& expected = here_.expected[t];
      if (expected(i, i) * square(largest_scale()) < kNothing * groups(t)) return t;
      if (shapes[t].scales[j] == 0) continue;
      open.push_back(k);
      units.push_back(std::sqrt(groups(t) / expected(i, i) / expected(j, j)));
    }
    if (open.empty()) return -1;
    Matrix information(length(open), length(open));
    for (Index k = 0; k < length(open); ++k) {
      for (Index l = 0; l < length(open); ++l)
        information(k, l) = units[k] * here_.information(open[k], open[l]) * units[l];
    }
    const Spectrum spectrum = symmetric_spectrum(information);
    Index largest = 0;
    spectrum.vectors.col(0).cwiseAbs().maxCoeff(&largest);
    return spectrum.values[0] < kNothing ? entries_[open[largest]].term : -1;
  }

  const Criterion& criterion_;
  const std::vector<Variance>& variances_;
  const std::vector<Entry>& entries_;
  Shapes shapes_;
  Evaluation here_;
  Index evaluations_ = 0;
};

}  // namespace

Minimum minimise(const Criterion& criterion, std::vector<Shapes> starts, Index most_steps) {
  Minimum best;
  Index evaluations = 0;
  for (Index i = 0; i < length(starts); ++i) {
    Minimum found = Search(criterion, std::move(starts[i])).run(most_steps);
    evaluations += found.evaluations;
    if (i == 0 || found.value < best.value - kClearlyLower) best = std::move(found);
  }
  best.evaluations = evaluations;
  return best;
}

Matrix hessian_at(const Criterion& criterion, const Minimum& minimum, const Indices& entries,
                  bool is_exact) {
  return Search(criterion, minimum).hessian_in(entries, is_exact);
}

Minimum try_weak_penalties(const Criterion& criterion, Minimum minimum, Index most_steps) {
  constexpr double kAllButGone = 0.5, kInsideLimit = 0.01;
  const auto is_penalty = [](const Variance& variance) { return variance.is_penalty(); };
  const std::vector<Variance>& variances = criterion.variances();
  const auto end = variances.end() - criterion.searches_noise();
  if (minimum.value == kInfinity || std::none_of(variances.begin(), end, is_penalty))
    return minimum;
  const Evaluation found = criterion.evaluate(minimum.shapes);
  Shapes start = minimum.shapes;
  bool is_new = false;
  for (Index t = 0; t < end - variances.begin() && found.value < kInfinity; ++t) {
    if (!variances[t].is_penalty()) continue;
    double& scale = start[t].scales[0];
    const bool may_hide_a_peak = t == criterion.shared_variance()
                                     ? criterion.shared().has_several_peaks
                                     : found.expected[t](0, 0) * square(scale) < kAllButGone;
    if (!may_hide_a_peak || scale >= kInsideLimit * variances[t].most) continue;
    scale = kInsideLimit * variances[t].most;
    is_new = true;
  }
  if (!is_new) return minimum;
  Minimum other = minimise(criterion, {std::move(start)}, most_steps);
  other.evaluations = minimum.evaluations += other.evaluations;
  return other.value < found.value - kClearlyLower ? other : minimum;
}

Minimum limit_shrinkage(Criterion& criterion, Minimum minimum, Index most_steps) {
  const Index t = criterion.shared_variance();
  if (t < 0 || minimum.value == kInfinity) return minimum;
  const double start = criterion.shared().start, allowance = criterion.shared().allowance;
  if (allowance > criterion.rows()) return minimum;
  struct Point {
    double decided, others, noise;  // `others` is Q without this penalty
  };
  Shapes shapes = minimum.shapes;
  const auto scale_at = [start = start](double log_penalty) {
    return std::sqrt(start) * std::exp(-log_penalty / 2);
  };
  const auto at = [&](double log_penalty) -> Point {
    const double variance = square(shapes[t].scales[0] = scale_at(log_penalty));
    const Evaluation found = criterion.evaluate(shapes);
    if (found.value == kInfinity) return {0, 0, 1};
    return {found.expected[t](0, 0) * variance,
            found.residual - found.observed[t](0, 0) * variance * found.noise, found.noise};
  };
  constexpr double kNoPenalty = 0.01;  // as a share of the least
  const double least = criterion.shared().least;
  const double before = std::log(start / square(minimum.shapes[t].scales[0]));
  if (before <= std::log(least)) return minimum;
  const Point loose = at(std::log(kNoPenalty * least));
  const double after =
      within_allowance(before, std::log(least), allowance, [&](double log_penalty) {
        const Point point = at(log_penalty);
        return Shrinkage{loose.decided - point.decided,
                         (point.others - loose.others) / point.noise};
      });
  if (after == before) return minimum;
  criterion.hold(t, shapes[t].scales[0] = scale_at(after));
  Minimum held = minimise(criterion, {std::move(shapes)}, most_steps);
  held.evaluations += minimum.evaluations;
  return held;
}

}  // namespace bayeslin::evidence
