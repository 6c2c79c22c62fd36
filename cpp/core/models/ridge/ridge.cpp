#include "core/models/ridge/ridge.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// Solves the dual form, w = Xᵀ(XXᵀ + alpha I)⁻¹y. If that is well conditioned, it is several times
// faster than finding a basis of the rows. `root` starts as XXᵀ.
std::optional<Solution> solve_dual(const MatrixView& x, Matrix y, Matrix root, double alpha) {
  // One step of refinement squares the error. These are the largest error that it can mend, and the
  // smallest that is worth mending.
  constexpr double kMendable = 1e-6, kWorthMending = 1e-13;
  root.diagonal().array() += alpha;
  const Vector scale = root.diagonal().cwiseSqrt();
  if (!cholesky(root)) return std::nullopt;
  Solution solution;
  solution.error = kEpsilon * square(inverse_norm(root, scale));
  if (!(solution.error < kMendable)) return std::nullopt;
  const auto solve = [&](const Matrix& right) {
    return solve_upper(root, solve_upper_transposed(root, right));
  };
  // The dual is of the size of y / X², which could leave the range of a double. So y is scaled to
  // the size of X.
  const Vector norms = column_norms(y),
               units = (norms.array() > 0).select(norms, 1) / scale.maxCoeff();
  y = y * units.cwiseInverse().asDiagonal();
  const Matrix dual = solve(y);
  solution.coef = transposed_product(x, dual);
  if (solution.error > kWorthMending) {
    solution.coef += transposed_product(x, solve(y - product(x, solution.coef) - alpha * dual));
    solution.error = square(solution.error) + std::sqrt(kEpsilon * solution.error);
  }
  solution.coef = solution.coef * units.asDiagonal();
  require_finite_coef(solution.coef);
  return solution;
}

// Returns XXᵀ for a system with no intercept, whose first row is the mean, given XXᵀ for its other
// rows.
Matrix with_mean_row(const Matrix& others, const Matrix& x) {
  Matrix all(x.rows(), x.rows());
  all.bottomRightCorner(others.rows(), others.rows()) = others;
  all.col(0) = product(x, Vector(x.row(0)));
  all.row(0) = all.col(0).transpose().eval();
  return all;
}

}  // namespace

RidgeFit fit_ridge(const Moments& moments, bool fit_intercept, const Vector& alphas) {
  const Index d = moments.features, targets = moments.targets;
  if (alphas.size() != targets) refuse("alpha must have one entry for each target");
  // With an intercept, wide moments are the centred rows already, and copying them into a system
  // would take a third of the time.
  const bool has_rows =
      fit_intercept && moments.precise && moments.weight > 0 && moments.second_moments.rows() < d;
  std::optional<Solver> solver;
  const auto solve = [&](double alpha, Index first, Index count) {
    std::optional<Solution> dual;
    if (has_rows && alpha > 0) {
      dual = solve_dual(moments.second_moments.leftCols(d),
                        moments.second_moments.middleCols(d + first, count),
                        *moments.row_products(), alpha);
    }
    if (!dual && !solver) solver.emplace(System(moments, fit_intercept));
    if (!has_rows && alpha > 0 && solver->system().is_wide()) {
      dual = solve_dual(solver->system().x, solver->system().y.middleCols(first, count),
                        with_mean_row(*moments.row_products(), solver->system().x), alpha);
    }
    return dual ? *dual : solver->solve(Prior::isotropic(d, alpha), first, count);
  };

  RidgeFit fit{Matrix(d, targets), Vector::Zero(targets), {}};
  for (Index first = 0, count = 1; first < targets; first += count) {
    for (count = 1; first + count < targets && alphas[first + count] == alphas[first];) ++count;
    const Solution solution = solve(alphas[first], first, count);
    fit.coef.middleCols(first, count) = solution.coef;
    fit.accuracy.coef = std::max(fit.accuracy.coef, solution.error);
  }
  for (Index t = 0; t < targets && fit_intercept; ++t) {
    const TwoDoubles y_mean{moments.mean.origin[d + t], moments.mean.offset[d + t]};
    fit.intercept[t] = intercept_through(moments.mean, y_mean, fit.coef.col(t));
  }
  return fit;
}

}  // namespace bayeslin
