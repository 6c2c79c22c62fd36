#include "core/groups/learn.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

using evidence::Criterion;
using evidence::Solved;

// Joins the shapes of each factor's blocks. An effect that is in no block has a scale of zero.
Shapes factor_shapes(const WhitenedDesign& design, const Shapes& of_blocks) {
  Shapes shapes;
  for (const WhitenedDesign::Term& term : design.terms)
    shapes.push_back({Matrix::Identity(term.size(), term.size()), Vector::Zero(term.size())});
  for (Index b = 0; b < length(design.blocks); ++b) {
    const WhitenedDesign::Block& block = design.blocks[b];
    Shape& shape = shapes[block.term];
    shape.basis.middleCols(block.first, block.size()) = block.axes * of_blocks[b].basis;
    shape.scales.segment(block.first, block.size()) = of_blocks[b].scales;
  }
  return shapes;
}

Matrix penalty_rows(const WhitenedDesign& design, const Vector& strengths) {
  return strengths.cwiseSqrt().asDiagonal() * design.penalty_rows;
}

GroupSolver solver_of(const WhitenedDesign& design) {
  if (design.crossing) return crossed_intercepts(design);
  return design.terms.size() == 1 ? one_factor(design) : several_factors(design);
}

// Returns the solver whose Q is less that of the shift.
GroupSolver less_shift(GroupSolver solver, const GroupSolver& of_shift) {
  solver.flops += of_shift.flops;
  solver.differentiate = [whole = solver.differentiate, of_shift](const Shapes& shapes,
                                                                  const Matrix& rows) {
    Derivatives found = whole(shapes, rows);
    const Derivatives part = of_shift.differentiate(shapes, Matrix(0, 1));
    if (found.log_det == kInfinity || part.log_det == kInfinity) return Derivatives();
    found.residual -= part.residual;
    for (Index t = 0; t < length(shapes); ++t) found.observed[t] -= part.observed[t];
    return found;
  };
  return solver;
}

// Returns the shapes of the blocks whose factors have these roots. None is quite zero, so that the
// search can leave.
Shapes shapes_of_roots(const WhitenedDesign& design, const std::vector<Matrix>& roots) {
  constexpr double kLeastStart = 1e-3;
  Shapes shapes;
  for (const WhitenedDesign::Block& block : design.blocks) {
    const WhitenedDesign::Term& term = design.terms[block.term];
    const Matrix& whole = roots.at(block.term);
    if (whole.rows() != term.size()) refuse("the start does not match the factors");
    Matrix root = whole(block.effects, Eigen::all);
    for (Index k = 1; block.effects[0] == 0 && k < block.size(); ++k)
      root.row(0) += design.centre[term.varying[block.effects[k] - 1]] * root.row(k);
    const auto [values, vectors] =
        symmetric_spectrum(row_gram(solve_upper(block.to_effects, root)));
    shapes.push_back(
        {vectors.rowwise().reverse(), values.reverse().cwiseMax(square(kLeastStart)).cwiseSqrt()});
  }
  return shapes;
}

Solved solve_blocks(const WhitenedDesign& design, const GroupSolver& solver, const Shapes& shapes,
                    const Vector& strengths) {
  const Matrix rows = penalty_rows(design, strengths);
  Derivatives found = solver.differentiate(factor_shapes(design, shapes), rows);
  if (found.log_det == kInfinity) return {};
  Solved solved;
  solved.log_det = found.log_det;
  solved.residual = found.residual;
  solved.dof = design.dof();
  solved.rounding = found.error;
  solved.information = std::move(found.information);
  for (const WhitenedDesign::Block& block : design.blocks) {
    const Index first = block.first, size = block.size();
    solved.expected.push_back(found.expected[block.term].block(first, first, size, size));
    solved.observed.push_back(found.observed[block.term].block(first, first, size, size));
  }
  if (rows.rows() == 0) return solved;
  const auto of_fixed = rows.leftCols(design.fixed);
  solved.pulls = of_fixed * found.coef - rows.col(design.fixed);
  solved.held = product(product(of_fixed, found.covariance), Matrix(of_fixed.transpose()));
  solved.links = product(of_fixed, found.shifts);
  return solved;
}

// Returns a starting point in which effect k has the deviation spread(k). A slope that is not
// correlated with the intercept turns about x = 0: `by_slopes` measures it by its spread about the
// mean of x, and otherwise it is measured by its whole effect.
Shapes start_with(const WhitenedDesign& design, const std::function<double(Index)>& spread,
                  bool by_slopes) {
  Shapes shapes;
  Index effect = 0;
  for (const WhitenedDesign::Block& block : design.blocks) {
    Vector scales(block.size());
    for (Index k = 0; k < block.size(); ++k)
      scales[k] = spread(effect++) / (by_slopes ? block.unexplained_share(k) : 1);
    // The search keeps the largest scale first.
    Index largest = 0;
    scales.maxCoeff(&largest);
    Shape shape{Matrix::Identity(block.size(), block.size()), scales};
    shape.basis.col(0).swap(shape.basis.col(largest));
    std::swap(shape.scales[0], shape.scales[largest]);
    shapes.push_back(std::move(shape));
  }
  return shapes;
}

auto even(double spread) {
  return [spread](Index) { return spread; };
}

std::vector<Shapes> near_starts(const WhitenedDesign& design, const Criterion& criterion) {
  // Two effects are hard to tell apart if the sine of the angle between them is below this.
  constexpr double kAligned = 0.5;
  const auto guess = even(design.first_spread);
  std::vector<Shapes> starts = {criterion.start(start_with(design, guess, false))};
  bool is_aligned = false;
  for (const WhitenedDesign::Block& block : design.blocks) {
    for (Index k = 0; k < block.size(); ++k)
      is_aligned = is_aligned || block.unexplained_share(k) < kAligned;
  }
  if (is_aligned) starts.push_back(criterion.start(start_with(design, guess, true)));
  // If the data contradicts a stated prior, the evidence may prefer to call it all noise.
  if (criterion.searches_noise()) {
    starts.push_back(starts[0]);
    const double total = std::sqrt(design.weight / design.count) * design.spread.tail<1>()[0];
    if (total > 0) starts.back().back() = Shape::of(std::sqrt(design.noise.value) / total);
  }
  return starts;
}

std::vector<Shapes> far_starts(const WhitenedDesign& design, const Criterion& criterion) {
  constexpr double kFar = 30;
  constexpr Index kMostSingled = 6;
  const double guess = design.first_spread;
  const double small = 0.1 * std::min(guess, 1.0), large = std::max(guess, 1.0);
  std::vector<Shapes> starts;
  for (const double spread : {small, 1.0, kFar * large})
    starts.push_back(criterion.start(start_with(design, even(spread), false)));
  Index effects = 0;
  for (const WhitenedDesign::Block& block : design.blocks) effects += block.size();
  for (Index k = 0; k < std::min(effects, kMostSingled) && effects > 1; ++k) {
    const auto singled = [&](Index effect) { return effect == k ? large : 0.1 * small; };
    starts.push_back(criterion.start(start_with(design, singled, false)));
  }
  return starts;
}

// A second peak needs variances that few groups decide, or groups that differ so much in size that
// the large and the small can each have their own.
bool is_only_peak(const WhitenedDesign& design, const evidence::Minimum& minimum) {
  constexpr double kFewestDeciding = 10, kDecidingShare = 1.0 / 3, kMostSizeRatio = 10;
  if (design.terms.size() > 1 || design.blocks.size() > 1 || design.penalties.rows() > 0 ||
      minimum.evaluated.empty())
    return false;
  const auto roots_of_sizes = design.rows.col(design.fixed + 1).head(design.cells).cwiseAbs();
  const Vector& scales = minimum.evaluated[0].scales;
  const Vector deciding =
      minimum.evaluation.expected[0].diagonal().cwiseProduct(scales.cwiseAbs2());
  return square(roots_of_sizes.maxCoeff()) < kMostSizeRatio * square(roots_of_sizes.minCoeff()) &&
         deciding.minCoeff() > std::max(kFewestDeciding, kDecidingShare * double(design.cells));
}

// With many groups in each factor, the criterion is nearly quadratic.
bool has_few_groups(const WhitenedDesign& design) {
  constexpr Index kManyGroups = 500;
  return std::any_of(design.terms.begin(), design.terms.end(), [](const Factor& factor) {
    return factor.groups < kManyGroups && factor.least_scale == 0;
  });
}

evidence::Minimum lowest(const WhitenedDesign& design, const Criterion& criterion, bool is_cheap,
                         Index most_steps) {
  evidence::Minimum found =
      evidence::minimise(criterion, near_starts(design, criterion), most_steps);
  if (!is_cheap || is_only_peak(design, found)) return found;
  evidence::Minimum other =
      evidence::minimise(criterion, far_starts(design, criterion), most_steps);
  found.evaluations = other.evaluations += found.evaluations;
  return other.value < found.value - evidence::kClearlyLower ? other : found;
}

}  // namespace

Learned learn(const WhitenedDesign& design, Index most_steps, const std::vector<Matrix>& roots,
              const WhitenedDesign* of_shift) {
  std::optional<GroupSolver> shift_solver;
  if (of_shift) shift_solver = solver_of(*of_shift);
  const GroupSolver solver =
      of_shift ? less_shift(solver_of(design), *shift_solver) : solver_of(design);
  std::vector<evidence::Variance> variances;
  for (const WhitenedDesign::Block& block : design.blocks) {
    const Factor& factor = design.terms[block.term];
    variances.push_back(
        {block.size(), double(factor.groups), factor.least_scale, factor.most_scale});
  }
  const auto solve = [&](const Shapes& shapes, const Vector& strengths) {
    return solve_blocks(design, solver, shapes, strengths);
  };
  Criterion criterion(std::move(variances), design.penalties, design.noise, design.count, solve,
                      solver.flops);

  Learned learned;
  const bool is_cheap = criterion.flops() < evidence::kCheapFlops && has_few_groups(design);
  learned.minimum =
      roots.empty() ? lowest(design, criterion, is_cheap, most_steps)
                    : evidence::minimise(
                          criterion, {criterion.start(shapes_of_roots(design, roots))}, most_steps);
  learned.minimum = evidence::try_weak_penalties(criterion, std::move(learned.minimum), most_steps);
  learned.minimum = evidence::limit_shrinkage(criterion, std::move(learned.minimum), most_steps);
  Shapes& shapes = learned.minimum.shapes;
  for (Index b = 0; b < length(design.blocks); ++b) {
    Vector& scales = shapes[b].scales;
    if (scales.any()) scales = scales.cwiseMax(kRaisedScale);
    if (design.terms.size() > 1) learned.rounding += kEpsilon * design.count * scales.squaredNorm();
  }
  learned.strengths = criterion.strengths(shapes);
  const Matrix rows = penalty_rows(design, learned.strengths);
  const Estimates& found = learned.estimates = solver.estimate(factor_shapes(design, shapes), rows);
  if (found.log_det == kInfinity) return learned;
  if (shift_solver)
    learned.skews = shift_solver->estimate(factor_shapes(design, shapes), Matrix(0, 1)).mean;
  Solved solved;
  solved.log_det = found.log_det;
  solved.residual = found.residual;
  solved.dof = learned.dof = design.dof();
  const evidence::Evaluation at_end = criterion.judge(shapes, solved);
  learned.value = at_end.value;
  learned.noise = design.noise.is_learned ? square(design.noise.unit * std::sqrt(at_end.noise))
                                          : design.noise.value;
  const Index p = design.fixed;
  learned.held = product(rows.leftCols(p), found.covariance.corner.bottomRightCorner(p, p))
                     .cwiseProduct(rows.leftCols(p))
                     .sum();
  if (learned.minimum.evaluated.empty()) return learned;
  constexpr double kSmoothEnough = 1e-8;  // for differences of the gradient to keep their digits
  const double spare = design.dof() - double(design.penalties.rows()) + learned.held;
  learned.errors = VarianceErrors::of(design, criterion, learned.minimum, std::max(spare, kNoDof),
                                      is_cheap && learned.rounding < kSmoothEnough);
  return learned;
}

}  // namespace bayeslin::hierarchical
