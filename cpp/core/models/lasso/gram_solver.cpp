#include "core/models/lasso/gram_solver.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/substitution.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

// A feature that depends on the active ones enters with this pivot. The Newton step then runs far
// along the direction that leaves the fit alone, until some coefficient reaches zero and leaves.
// Only one such pivot may be in the factor at a time: a second would be built on its rounding.
constexpr double kSmallestPivot = 1e-14;
constexpr double kDependentPivot = 1e-9;

// Below this pivot, the active features can stand in for an unpenalised feature, which would never
// leave the active set if it entered.
constexpr double kRedundantPivot = 1e-11;

struct GramSolver::Problem {
  const MatrixView& gram;
  const VectorView& cross;
  const Penalty& penalty;
  Vector& w;
  Vector gradient;
};

void GramSolver::forward(Vector& v) const {
  const Index size = length(active_);
  substitute(Operand::of(lower_).part(0, 0, size, size), false, v.data(), size, 1);
}

void GramSolver::backward(Vector& v) const {
  const Index size = length(active_);
  substitute(Operand::of(lower_).part(0, 0, size, size).transposed(), true, v.data(), size, 1);
}

double GramSolver::append(const Problem& problem, Index slot) {
  const Index size = length(active_);
  if (size == lower_.rows()) lower_.conservativeResize(size + size / 2 + 24, size + size / 2 + 24);
  Vector row = problem.gram.col(slot)(active_);
  if (size > 0) forward(row);
  const double pivot = problem.gram(slot, slot) + problem.penalty.l2[slot] - row.squaredNorm();
  lower_.row(size).head(size) = row;
  lower_(size, size) = std::sqrt(std::max(pivot, kSmallestPivot));
  active_.push_back(slot);
  return pivot;
}

void GramSolver::remove(Index position) {
  // Rotations fold the column that leaves into those after it, which move up and left by one.
  const Index size = length(active_), after = size - position - 1;
  Vector leaving = lower_.col(position).segment(position + 1, after);
  for (Index j = 0; j < position; ++j) {
    double* column = &lower_(position, j);
    std::copy_n(column + 1, after, column);
  }
  for (Index k = 0; k < after; ++k) {
    const Index j = position + k, rest = after - k;
    const double* const from = &lower_(j + 1, j + 1);
    double* const spare = &leaving[k];
    const double length = std::sqrt(square(from[0]) + square(spare[0]));
    rotate(from[0] / length, spare[0] / length, from, rest, &lower_(j, j), spare);
  }
  active_.erase(active_.begin() + position);
}

// Makes the factor match the support of w and the present l2.
void GramSolver::factor(Problem& problem) {
  Indices support;
  for (Index j = 0; j < problem.w.size(); ++j) {
    if (problem.w[j] != 0) support.push_back(j);
  }
  const auto is_current = [&](Index j) {
    return problem.w[j] != 0 && factored_l2_[j] == problem.penalty.l2[j];
  };
  if (support.size() == active_.size() && std::all_of(active_.begin(), active_.end(), is_current))
    return;
  Matrix block = problem.gram(support, support);
  block.diagonal() += problem.penalty.l2(support);
  if (cholesky(block) && (block.diagonal().array().square() > kDependentPivot).all()) {
    lower_ = block.transpose();
    active_ = std::move(support);
    return;
  }
  active_.clear();
  for (const Index slot : support) {
    poll_interrupt();
    if (append(problem, slot) > kDependentPivot) continue;
    problem.w[slot] = 0;
    active_.pop_back();
  }
}

void GramSolver::refresh_gradient(Problem& problem) const {
  Combination fit;
  for (const Index j : active_) fit.add(-problem.w[j], problem.gram.col(j).data());
  problem.gradient = problem.cross;
  fit.add_to(problem.gradient.data(), problem.gradient.size());
}

// Updates each zero coefficient that violates its optimality condition, the worst first. Returns
// whether any moved.
bool GramSolver::sweep(Problem& problem) {
  const Penalty& penalty = problem.penalty;
  const double rounding = gradient_rounding(problem.w);
  const auto excess = [&](Index j) {
    return penalty.pull(problem.gradient[j]) - penalty.l1[j] - rounding;
  };
  Indices entering;
  for (Index j = 0; j < problem.w.size(); ++j) {
    if (problem.w[j] == 0 && excess(j) > 0) entering.push_back(j);
  }
  std::stable_sort(entering.begin(), entering.end(),
                   [&](Index a, Index b) { return coarse(excess(a)) > coarse(excess(b)); });
  for (const Index j : entering) {
    if (problem.w[j] != 0 || !(excess(j) > 0)) continue;
    poll_interrupt();
    const double moved = penalty.minimiser(j, 0, problem.gradient[j]);
    if (moved == 0) continue;
    const double pivot = append(problem, j);
    if (pivot < kRedundantPivot && !penalty.has_corner(j)) {
      active_.pop_back();
      continue;
    }
    problem.w[j] = moved;
    add_multiple(-moved, problem.gram.col(j).data(), problem.w.size(), problem.gradient.data());
    if (pivot > kDependentPivot) continue;
    newton(problem);
    refresh_gradient(problem);
  }
  return !entering.empty();
}

// Moves to the minimum for the present signs, dropping each coefficient that meets zero on the way.
void GramSolver::newton(Problem& problem) {
  const Penalty& penalty = problem.penalty;
  Vector& w = problem.w;
  Vector slope =
      problem.gradient - penalty.l2.cwiseProduct(w) - penalty.l1.cwiseProduct(w.cwiseSign());
  while (!active_.empty()) {
    poll_interrupt();
    Vector step = slope(active_);
    forward(step);
    backward(step);
    if (!step.allFinite()) return;
    double fraction = 1;
    Index blocking = -1;
    for (Index k = 0; k < step.size(); ++k) {
      const Index j = active_[k];
      if (!penalty.has_corner(j) || (w[j] > 0) == (step[k] > 0) ||
          std::abs(w[j]) > fraction * std::abs(step[k]))
        continue;
      fraction = -w[j] / step[k];
      blocking = k;
    }
    for (Index k = step.size() - 1; k >= 0; --k) {
      const Index j = active_[k];
      const double moved = w[j] + fraction * step[k];
      const bool leaves =
          k == blocking || moved == 0 || (penalty.has_corner(j) && (moved > 0) != (w[j] > 0));
      w[j] = leaves ? 0 : moved;
      if (leaves) remove(k);
    }
    if (blocking < 0) return;
    slope *= 1 - fraction;
  }
}

Index GramSolver::solve(const MatrixView& gram, const VectorView& cross, const Penalty& penalty,
                        Vector& w, Index rounds) {
  Problem problem{gram, cross, penalty, w, {}};
  factor(problem);
  factored_l2_ = penalty.l2;
  refresh_gradient(problem);
  const auto settle = [&] {
    newton(problem);
    refresh_gradient(problem);
    return penalty.value(w) - 0.5 * w.dot(cross + problem.gradient);  // the objective, less ½
  };
  double objective = settle();
  Index used = 0;
  // Rounding can make features trade places for ever, with the objective standing still.
  for (int idle = 0; used < rounds && idle < kMostIdleRounds && sweep(problem); ++used) {
    const double reached = settle();
    idle = reached < objective ? 0 : idle + 1;
    objective = std::min(objective, reached);
  }
  return used;
}

}  // namespace bayeslin
