#include "core/models/hierarchical/search.hpp"

#include <numeric>

#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr double kCheapFlops = 3e6;  // an evaluation that nobody waits for

// The shape of Λ = basis · root.
Shape turned_shape(const Matrix& basis, const Matrix& root, bool diagonal) {
  if (diagonal || root.size() == 1) return {basis, root.diagonal().cwiseAbs()};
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
  const Spectrum spectrum = symmetric_spectrum(matrix);
  Matrix half = spectrum.vectors;
  for (Index k = 0; k < half.cols(); ++k)
    half.col(k) *= std::pow(std::max(spectrum.values[k], 0.0) + floor, power / 2);
  return row_gram(half);
}

// gᵀs + sᵀHs/2, and its least value within a radius.
class QuadraticModel {
 public:
  QuadraticModel(const Vector& gradient, const Matrix& hessian)
      : spectrum_(symmetric_spectrum(hessian)),
        gradient_(transposed_product(spectrum_.vectors, gradient)) {}

  struct Step {
    Vector move;
    double gain;
  };

  // The step is -(H + μI)⁻¹g, for the least μ ≥ 0 that makes that definite and short enough.
  Step within(double radius) const {
    constexpr double kFlat = 1e-9;  // a curvature that is as good as none
    constexpr int kHalvings = 60;
    const Vector& values = spectrum_.values;
    const Vector lifted = values.array() + std::max(0.0, -values[0]);
    const auto step_at = [&](double shift) -> Vector {
      return -gradient_.array() / (lifted.array() + shift);
    };
    double low = kFlat, high = std::max(kFlat, gradient_.norm() / radius);
    if (step_at(low).norm() <= radius) high = low;
    for (int i = 0; i < kHalvings && high > low; ++i) {
      const double middle = std::sqrt(low * high);
      (step_at(middle).norm() > radius ? low : high) = middle;
    }
    Vector step = step_at(high);
    if (values[0] < -kFlat) {  // at a saddle there may be no gradient to follow
      const double others = step.tail(step.size() - 1).squaredNorm();
      step[0] = std::copysign(std::sqrt(std::max(square(radius) - others, 0.0)), -gradient_[0]);
    }
    return {product(spectrum_.vectors, step),
            -gradient_.dot(step) - 0.5 * step.cwiseAbs2().dot(values)};
  }

 private:
  Spectrum spectrum_;
  Vector gradient_;
};

class Search {
 public:
  Search(const Design& design, const Criterion& criterion, Shapes start)
      : design_(design), criterion_(criterion), entries_(free_entries(design)) {
    here_ = evaluate(shapes_ = std::move(start));
  }

  Minimum run(Index most_steps) {
    if (here_.value == kInfinity) return {shapes_, kInfinity, kInfinity, evaluations_, -1};
    while (most_steps > 0 && (rescale() || step_in_variances())) --most_steps;
    // A gain of g is a move of √g standard errors.
    const double tolerance = criterion_.flops < kCheapFlops ? 1e-13 : 1e-6;
    constexpr double kLeastRadius = 1e-7, kLargestRadius = 4;
    constexpr int kMostPoorSteps = 3;
    // A variance is known to 1/√G of a unit, and so a Λ near zero to the root of that.
    double radius = 0, last_gain = kInfinity;
    for (Index t = 0; t < length(shapes_); ++t)
      radius = std::max(radius, std::min(1.0, 2 / std::sqrt(std::sqrt(groups(t)))));
    int poor_steps = 0;
    for (;;) {
      const Vector units = step_units();
      const bool is_exact = poor_steps >= kMostPoorSteps;
      const QuadraticModel model(
          units.cwiseProduct(gradient_of(here_, shapes_, Vector::Zero(units.size()))),
          units.asDiagonal() * (is_exact ? differenced(units) : hessian()) * units.asDiagonal());
      const QuadraticModel::Step best = model.within(1);
      if (best.gain <= tolerance) {
        constexpr double kShort = 0.01;  // a longer step with no gain follows only rounding
        const bool is_short = best.move.norm() < kShort;
        return finish(is_short ? moved(units.cwiseProduct(best.move)) : shapes_, best.gain);
      }
      poor_steps += best.gain < 1 && best.gain > 0.1 * last_gain;
      last_gain = best.gain;
      for (bool has_moved = false; !has_moved;) {
        if (most_steps-- <= 0 || radius < kLeastRadius) return finish(shapes_, best.gain);
        const QuadraticModel::Step step = model.within(radius);
        Shapes shapes = moved(units.cwiseProduct(step.move));
        Evaluation there = evaluate(shapes);
        const double rounding = 16 * kEpsilon * (design_.weight + std::abs(here_.value));
        const double share = (here_.value - there.value + rounding) / (step.gain + rounding);
        if (share < 0.25) radius = 0.4 * step.move.norm();
        if (share > 0.75) radius = std::min(std::max(radius, 2 * step.move.norm()), kLargestRadius);
        if (!(has_moved = share > 0.01)) continue;
        shapes_ = std::move(shapes);
        here_ = std::move(there);
        if (is_exact && best.gain < rounding) return finish(shapes_, best.gain);
      }
    }
  }

 private:
  Evaluation evaluate(const Shapes& shapes) {
    poll_interrupt();
    ++evaluations_;
    return criterion_.evaluate(shapes);
  }

  double groups(Index term) const { return double(design_.terms[term].groups); }

  // Takes the multiplicative step, if the answer is far off and that step helps.
  bool rescale() {
    constexpr double kFar = 0.25, kFloor = 1e-4;  // both for a group
    Shapes shapes = shapes_;
    bool is_far = false;
    for (Index t = 0; t < length(shapes); ++t) {
      const Vector& scales = shapes_[t].scales;
      const auto relative = [&](const Matrix& sums) -> Matrix {
        const Matrix own = scales.asDiagonal() * sums * scales.asDiagonal() / groups(t);
        return design_.diagonal ? Matrix(own.diagonal().asDiagonal()) : own;
      };
      const Matrix expected = relative(here_.expected[t]), observed = relative(here_.observed[t]);
      is_far = is_far || (expected - observed).cwiseAbs().maxCoeff() > kFar;
      const Matrix ratio =
          product(lifted_power(expected, kFloor, -0.5), lifted_power(observed, kFloor, 0.5));
      shapes[t] = turned_shape(shapes_[t].basis, scales.asDiagonal() * ratio, design_.diagonal);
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
      const Matrix own = lifted_power(variances, kFloor * before.minCoeff(), 0.5);
      shapes[t] = turned_shape(shapes_[t].basis, own, design_.diagonal);
      variances = row_gram(own);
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
    for (const Shape& shape : shapes_) largest = std::max(largest, shape.scales.maxCoeff());
    return largest;
  }

  // The size of a large step in each entry of Δ: the deviation of a group's own estimate.
  Vector step_units() const {
    const double least_precision = 0.01 / square(largest_scale());
    Vector units(length(entries_));
    for (Index k = 0; k < units.size(); ++k) {
      const auto [t, i, j] = entries_[k];
      units[k] = 1 / std::sqrt(std::max(here_.expected[t](i, i) / groups(t), least_precision));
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
      shapes.push_back(turned_shape(shapes_[t].basis, moved_root(t, step), design_.diagonal));
    return shapes;
  }

  // In Δ, at `step`, from the evaluation of the shapes that it leads to.
  Vector gradient_of(const Evaluation& at, const Shapes& shapes, const Vector& step) const {
    std::vector<Matrix> slopes;
    for (Index t = 0; t < length(shapes); ++t) {
      Matrix gradient = at.gradient(t);
      if (!design_.diagonal && &shapes != &shapes_) {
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
    Matrix hessian = rates.asDiagonal() * here_.information * rates.asDiagonal();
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
    Matrix found(count, count);
    for (Index k = 0; k < count; ++k) {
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
    for (Index t = 0; t < length(shapes); ++t) {
      const Vector precisions = here_.expected[t].diagonal() / groups(t);
      Vector& scales = shapes[t].scales;
      for (Index k = 0; k < scales.size(); ++k) {
        // The last step may have turned the small directions among themselves.
        const Index alike = design_.diagonal ? 1 : scales.size() - k;
        if (square(scales[k]) * precisions.segment(k, alike).maxCoeff() < kNegligible)
          scales[k] = 0;
      }
    }
    const Index unknown = undetermined(shapes);
    return {std::move(shapes), here_.value, remaining, evaluations_, unknown};
  }

  // A factor whose Γ can move without changing the fit, or -1. Either the fixed effects hide one of
  // its directions, or the information is singular over the entries that are not held at zero.
  Index undetermined(const Shapes& shapes) const {
    constexpr double kNothing = 1e-9;
    Indices open;
    std::vector<double> units;
    for (Index k = 0; k < length(entries_); ++k) {
      const auto [t, i, j] = entries_[k];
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

  const Design& design_;
  const Criterion& criterion_;
  const std::vector<Entry> entries_;
  Shapes shapes_;
  Evaluation here_;
  Index evaluations_ = 0;
};

// Each effect gets the deviation spread(its number). Under a diagonal Γ, a slope turns about x = 0:
// `by_slopes` measures it by its spread about the mean of x, and otherwise by its whole effect.
Shapes start_with(const Design& design, const std::function<double(Index)>& spread,
                  bool by_slopes) {
  Shapes shapes;
  Index effect = 0;
  for (const Design::Term& term : design.terms) {
    const Index q = term.size();
    Shape shape{Matrix::Identity(q, q), Vector(q)};
    if (design.diagonal)
      shape.basis = term.axes * column_norms(term.axes).cwiseInverse().asDiagonal();
    for (Index k = 0; k < q; ++k)
      shape.scales[k] = spread(effect++) / (by_slopes ? shape.basis(k, k) : 1);
    shapes.push_back(turned_shape(shape.basis, shape.scales.asDiagonal(), design.diagonal));
  }
  return shapes;
}

std::vector<Shapes> starts_for(const Design& design, bool is_cheap) {
  const double guess = design.first_spread;
  const auto even = [](double spread) { return [spread](Index) { return spread; }; };
  std::vector<Shapes> starts = {start_with(design, even(guess), false)};
  constexpr double kAligned =
      0.5;  // the sine of an angle between effects that hides one in another
  const auto is_aligned = [](const Shape& shape) {
    return shape.basis.diagonal().minCoeff() < kAligned;
  };
  if (design.diagonal && std::any_of(starts[0].begin(), starts[0].end(), is_aligned))
    starts.push_back(start_with(design, even(guess), true));
  if (!is_cheap) return starts;

  constexpr double kFar = 30;
  constexpr Index kMostSingled = 6;
  const double small = 0.1 * std::min(guess, 1.0), large = std::max(guess, 1.0);
  for (const double spread : {small, 1.0, kFar * large})
    starts.push_back(start_with(design, even(spread), false));
  const Index effects = design.rows.cols() - design.fixed - 1;
  for (Index k = 0; k < std::min(effects, kMostSingled) && effects > 1; ++k) {
    starts.push_back(
        start_with(design, [&](Index effect) { return effect == k ? large : 0.1 * small; }, false));
  }
  return starts;
}

}  // namespace

Minimum minimise(const Design& design, const Criterion& criterion, Index most_steps) {
  constexpr double kClearlyLower = 1e-7;
  constexpr Index kManyGroups =
      500;  // with more in every factor, the criterion is nearly quadratic
  const auto is_few = [](const Factor& factor) { return factor.groups < kManyGroups; };
  const bool is_cheap = criterion.flops < kCheapFlops &&
                        std::any_of(design.terms.begin(), design.terms.end(), is_few);
  Minimum best;
  Index evaluations = 0;
  for (Shapes& start : starts_for(design, is_cheap)) {
    Minimum found = Search(design, criterion, std::move(start)).run(most_steps);
    evaluations += found.evaluations;
    if (best.shapes.empty() || found.value < best.value - kClearlyLower) best = std::move(found);
  }
  best.evaluations = evaluations;
  return best;
}

}  // namespace bayeslin::hierarchical
