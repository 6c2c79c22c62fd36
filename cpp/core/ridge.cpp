#include "ridge.hpp"

#include "linalg.hpp"
#include "parallel.hpp"
#include "predict.hpp"

namespace bayeslin {
namespace {

// w = Xᵀ(XXᵀ + alpha I)⁻¹y: several times faster than a basis of the rows, if well conditioned.
std::optional<Solution> solve_dual(const MatrixView& x, const MatrixView& y, double alpha) {
  if (!(alpha > 0)) return std::nullopt;
  Matrix root = row_gram(x);
  root.diagonal().array() += alpha;
  const Vector scale = root.diagonal().cwiseSqrt();
  if (!cholesky(root)) return std::nullopt;
  Solution solution;
  solution.error = kEpsilon * square(inverse_norm(root, scale));
  if (!(solution.error < 1e-6)) return std::nullopt;
  const auto solve = [&](const Matrix& right) {
    return solve_upper(root, solve_upper_transposed(root, right));
  };
  const Matrix dual = solve(y);
  solution.coef = transposed_product(x, dual);
  if (solution.error > 1e-13) {  // one step of refinement squares the error
    solution.coef += transposed_product(x, solve(y - product(x, solution.coef) - alpha * dual));
    solution.error = square(solution.error) + std::sqrt(kEpsilon * solution.error);
  }
  require_finite_coef(solution.coef);
  return solution;
}

// From far below the smallest eigenvalue of XᵀX to far above the largest, five to a decade.
Vector default_alphas(const System& system) {
  const Vector norms = system.x_norms;
  const double total = norms.squaredNorm() > 0 ? norms.squaredNorm() : 1;
  const double least = (norms.array() > 0).select(norms.cwiseAbs2(), total).minCoeff();
  // On wide data the smallest eigenvalues that are not zero are of the order of a row's square.
  const double bottom =
      double(system.features()) > system.weight ? total / std::max(system.weight, 1.0) : least;
  const double low =
      std::max(std::log10(bottom) - 6 - std::log10(std::max(system.weight, 1e3) / 1e3), -300.0);
  const double high = std::min(std::log10(total) + 3, 306.0);
  const Index count = std::clamp<Index>(static_cast<Index>(5 * (high - low) + 1.5), 2, 100);
  return Vector::LinSpaced(count, low, high).unaryExpr([](double e) { return std::pow(10.0, e); });
}

// XᵀX + alpha I = V diag(values) Vᵀ on the span of the rows, and Vᵀ Xᵀy. The alpha is larger than
// was asked for, if that was lost in the rounding of redundant columns.
struct Decomposition {
  Spectrum spectrum;
  Matrix cross;
  double alpha, error;
};

Decomposition decompose(Solver& solver, double alpha) {
  const System& system = solver.system();
  const Solution solution =
      solver.solve(Prior::isotropic(system.features(), alpha), 0, system.targets());
  const Precision& precision = *solution.precision;
  if (precision.is_deficient()) {
    return system.factored && alpha < 1e300 ? decompose(solver, 100 * alpha)
                                            : Decomposition{{}, {}, alpha, 1};
  }
  const Matrix root = precision.root * (precision.is_subspace() ? precision.scale[0] : 1);
  const double spread = root.norm() * inverse_norm(root, Vector::Ones(root.cols()));
  Spectrum spectrum = spread < 1e3 ? symmetric_spectrum(gram(root)) : graded_spectrum(root);
  if (precision.is_subspace()) spectrum.vectors = product(precision.basis, spectrum.vectors);
  Matrix cross = transposed_product(
      spectrum.vectors, system.factored ? transposed_product(system.x, system.y) : system.y);
  return {std::move(spectrum), std::move(cross), alpha, solution.error};
}

// The weighted sums of squared leave-one-out errors over a run of rows.
class LeaveOneOut {
 public:
  LeaveOneOut(const System& system, const Decomposition& parts, const Vector& alphas)
      : system_(system) {
    const Index rank = parts.spectrum.values.size(), count = alphas.size();
    Matrix inverses(rank, count), fits(rank, count * system.targets());
    for (Index a = 0; a < count; ++a) {
      inverses.col(a) =
          (parts.spectrum.values.array() + std::max(0.0, alphas[a] - parts.alpha)).inverse();
      for (Index t = 0; t < system.targets(); ++t) {
        fits.col(t * count + a) = parts.cross.col(t).cwiseProduct(inverses.col(a));
      }
    }
    const Matrix& vectors = parts.spectrum.vectors;
    rotate_ = Projection(vectors, -(vectors.transpose() * system.x_mean.offset), false);
    fit_ = Projection(fits, Vector::Zero(fits.cols()), false);
    leverage_ =
        Projection(inverses, Vector::Constant(count, system.has_intercept / system.weight), false);
  }

  double flops_per_row() const {
    return rotate_.flops_per_row() + fit_.flops_per_row() + 4 * leverage_.flops_per_row();
  }

  Matrix operator()(const Data& data, Index begin, Index end) const {
    const Index alphas = leverage_.columns(), targets = system_.targets();
    const Index capacity = Block::rows_within(200'000, system_.features(), 96);
    Block x(capacity, system_.features()), y(capacity, targets), z(capacity, rotate_.columns());
    Block fitted(capacity, fit_.columns()), leverages(capacity, alphas);
    Vector weights(capacity), inflation(capacity), unit(capacity), roots(capacity);
    Matrix sums = Matrix::Zero(alphas, targets);
    for (Index first = begin; first < end; first += capacity) {
      const Index n = std::min(capacity, end - first);
      data.x.pack(first, n, system_.x_mean.origin.data(), x);
      data.y.pack(first, n, system_.y_mean.origin.data(), y);
      y.view().rowwise() -= system_.y_mean.offset.transpose();
      data.weights(first, n, weights.data());
      unit.head(n) = weights.head(n).cwiseMin(1);
      roots.head(n) = weights.head(n).cwiseSqrt();
      rotate_.apply(x, z, data.x.upcoming(first + n, capacity));
      fit_.apply(z, fitted);
      z.view() = z.view().cwiseAbs2();
      leverage_.apply(z, leverages);
      for (Index a = 0; a < alphas; ++a) {
        const auto kept = 1 - unit.head(n).array() * leverages.view().col(a).array();
        // A leverage this near 1 has left nothing but rounding, and the score is unknown.
        if (!(kept.minCoeff() > 1e-12)) sums.row(a).setConstant(kInfinity);
        inflation.head(n) = roots.head(n).array() / kept;
        for (Index t = 0; t < targets; ++t) {
          const auto errors = y.view().col(t) - fitted.view().col(t * alphas + a);
          sums(a, t) += errors.cwiseProduct(inflation.head(n)).squaredNorm();
        }
      }
    }
    return sums;
  }

 private:
  const System& system_;
  Projection rotate_, fit_, leverage_;
};

}  // namespace

RidgeFit fit_ridge(const Moments& moments, bool fit_intercept, const Vector& alphas) {
  const Index d = moments.features, targets = moments.targets;
  if (alphas.size() != targets) refuse("alpha must have one entry for each target");
  // With an intercept, wide moments are the centred rows already, and copying them into a system
  // would take a third of the time.
  const bool has_rows =
      fit_intercept && moments.precise && moments.weight > 0 && moments.spread.rows() < d;
  std::optional<Solver> solver;
  const auto solve = [&](double alpha, Index first, Index count) {
    std::optional<Solution> dual;
    if (has_rows) {
      dual = solve_dual(moments.spread.leftCols(d), moments.spread.middleCols(d + first, count),
                        alpha);
    }
    if (!dual && !solver) solver.emplace(System(moments, fit_intercept));
    if (!has_rows && solver->system().is_wide()) {
      dual = solve_dual(solver->system().x, solver->system().y.middleCols(first, count), alpha);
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

RidgeScores score_ridge(const Moments& moments, bool fit_intercept, const Data& data,
                        Vector alphas) {
  if (data.x.columns() != moments.features || data.y.columns() != moments.targets) {
    refuse("the rows do not match the moments");
  }
  Solver solver(System(moments, fit_intercept));
  const System& system = solver.system();
  system.require_resolved_targets();
  if (fit_intercept && moments.rows < 2 && system.weight <= 1) {
    refuse("leaving one out needs two rows or more, but X has 1 sample");
  }
  RidgeScores scores;
  scores.alphas = alphas.size() > 0 ? std::move(alphas) : default_alphas(system);
  scores.mse = Matrix::Zero(scores.alphas.size(), system.targets());
  const Decomposition parts = decompose(solver, scores.alphas.minCoeff());
  const double least = parts.alpha, most = scores.alphas.maxCoeff();
  scores.accuracy.coef = parts.error;
  if (!moments.precise && scores.accuracy.wants_more_digits()) return scores;

  const LeaveOneOut errors(system, parts, scores.alphas);
  const Index chunk = std::clamp<Index>(data.rows() / 8, 48, 6144);
  const double flops = errors.flops_per_row() * double(data.rows());
  parallel_in_order(ceil_divide(data.rows(), chunk), flops, [&](Index i) {
    return [&, part = errors(data, i * chunk, std::min(data.rows(), (i + 1) * chunk))] {
      scores.mse += part;
    };
  });
  scores.mse = scores.mse.array().isNaN().select(kInfinity, scores.mse / system.weight);
  for (Index a = 0; a < scores.alphas.size(); ++a) {
    if (scores.alphas[a] < least) scores.mse.row(a).setConstant(kInfinity);
  }
  for (const double value : parts.spectrum.values) {
    const double eigenvalue = value - least;
    scores.can_go_lower |= eigenvalue > 1e-6 * least && least > 1e-3 * eigenvalue;
    scores.can_go_higher |= eigenvalue > 1e-2 * most;
  }
  return scores;
}

}  // namespace bayeslin
