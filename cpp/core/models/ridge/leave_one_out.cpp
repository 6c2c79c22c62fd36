#include "core/models/ridge/leave_one_out.hpp"

#include "core/base/memory.hpp"
#include "core/data/pass.hpp"
#include "core/kernels/left_out.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// From far below the smallest eigenvalue of XᵀX to far above the largest.
Vector default_alphas(const System& system) {
  constexpr double kDecadesBelow = 6, kDecadesAbove = 3, kPerDecade = 5;
  constexpr double kManyRows = 1e3;  // each tenfold more can afford a tenth of the shrinking
  constexpr Index kMostAlphas = 100;
  const Vector norms = system.x_norms;
  const double total = norms.squaredNorm() > 0 ? norms.squaredNorm() : 1;
  const double least = (norms.array() > 0).select(norms.cwiseAbs2(), total).minCoeff();
  // On wide data the smallest eigenvalues that are not zero are of the order of a row's square.
  const double bottom =
      double(system.features()) > system.weight ? total / std::max(system.weight, 1.0) : least;
  const double low = std::max(std::log10(bottom) - kDecadesBelow -
                                  std::log10(std::max(system.weight, kManyRows) / kManyRows),
                              std::log10(kTiny));
  const double high = std::min(std::log10(total) + kDecadesAbove, std::log10(kLargestSquare) - 1);
  const Index count =
      std::clamp<Index>(static_cast<Index>(kPerDecade * (high - low) + 1.5), 2, kMostAlphas);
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
  constexpr double kRaise = 100;          // of an alpha that is lost in rounding
  constexpr double kEvenCondition = 1e3;  // its square costs the quicker spectrum six digits
  const System& system = solver.system();
  const Solution solution =
      solver.solve(Prior::isotropic(system.features(), alpha), 0, system.targets());
  const Precision& precision = *solution.precision;
  if (precision.deficient()) {
    return system.factored && alpha < kHuge ? decompose(solver, kRaise * alpha)
                                            : Decomposition{{}, {}, alpha, 1};
  }
  const Matrix root = precision.root * (precision.subspace() ? precision.subspace()->scale[0] : 1);
  const double condition = root.norm() * inverse_norm(root, Vector::Ones(root.cols()));
  Spectrum spectrum =
      condition < kEvenCondition ? symmetric_spectrum(gram(root)) : graded_spectrum(root);
  if (precision.subspace())
    spectrum.vectors = product(precision.subspace()->basis, spectrum.vectors);
  Matrix cross = transposed_product(
      spectrum.vectors, system.factored ? transposed_product(system.x, system.y) : system.y);
  return {std::move(spectrum), std::move(cross), alpha, solution.error};
}

}  // namespace

LeaveOneOut::LeaveOneOut(const Moments& moments, bool fit_intercept, Vector given)
    : weight_(moments.weight) {
  // An eigenvalue this far below the least alpha is rounding. One that an alpha shrinks by less
  // than a thousandth, or by more than 99%, has nothing more to gain that way.
  constexpr double kOnlyRounding = 1e-6, kUnshrunk = 1e-3, kShrunkAway = 1e-2;
  Solver solver(System(moments, fit_intercept));
  const System& system = solver.system();
  system.require_resolved_targets();
  if (fit_intercept && moments.rows < 2 && weight_ <= 1)
    refuse("leaving one out needs two rows or more, but X has 1 sample");
  x_mean_ = system.x_mean;
  y_mean_ = system.y_mean;
  alphas = given.size() > 0 ? std::move(given) : default_alphas(system);
  const Decomposition parts = decompose(solver, alphas.minCoeff());
  least_alpha_ = parts.alpha;
  accuracy.coef = parts.error;
  for (const double value : parts.spectrum.values) {
    const double eigenvalue = value - least_alpha_;
    can_go_lower |=
        eigenvalue > kOnlyRounding * least_alpha_ && least_alpha_ > kUnshrunk * eigenvalue;
    can_go_higher |= eigenvalue > kShrunkAway * alphas.maxCoeff();
  }

  const Index rank = parts.spectrum.values.size(), count = alphas.size();
  if (rank == 0) return;
  require_memory(double(rank), double(count * system.targets()), 2, "Use fewer alphas or targets");
  Matrix inverses(rank, count), fits(rank, count * system.targets());
  for (Index a = 0; a < count; ++a) {
    inverses.col(a) =
        (parts.spectrum.values.array() + std::max(0.0, alphas[a] - least_alpha_)).inverse();
    for (Index t = 0; t < system.targets(); ++t)
      fits.col(t * count + a) = parts.cross.col(t).cwiseProduct(inverses.col(a));
  }
  const Matrix& vectors = parts.spectrum.vectors;
  rotate_ = Projection(vectors, -transposed_product(vectors, x_mean_.offset), false);
  fit_ = Projection(fits, Vector::Zero(fits.cols()), false);
  leverage_ = Projection(inverses, Vector::Constant(count, system.has_intercept / weight_), false);
}

Matrix LeaveOneOut::errors_of_chunk(const Data& data) const {
  constexpr Index kMostRows = 96;
  const Index count = alphas.size(), targets = y_mean_.size();
  const Index capacity = Block::rows_within(kSecondLevelBytes, x_mean_.size(), kMostRows);
  Block x(capacity, x_mean_.size()), y(capacity, targets), z(capacity, rotate_.columns());
  Block fitted(capacity, fit_.columns()), leverages(capacity, count);
  Vector weights(capacity), left_out(capacity), roots(capacity);
  Matrix sums = Matrix::Zero(count, targets);
  for (Index first = 0; first < data.rows(); first += capacity) {
    const Index n = std::min(capacity, data.rows() - first);
    data.x.pack(first, n, x_mean_.origin.data(), x);
    data.y.pack(first, n, y_mean_.origin.data(), y);
    y.view().rowwise() -= y_mean_.offset.transpose();
    data.weights(first, n, weights.data());
    left_out.head(n) = weights.head(n).cwiseMin(1);
    roots.head(n) = weights.head(n).cwiseSqrt();
    rotate_.apply(x, z, data.x.upcoming(first + n, capacity));
    fit_.apply(z, fitted);
    z.view() = z.view().cwiseAbs2();
    leverage_.apply(z, leverages);
    for (Index a = 0; a < count; ++a) {
      double* const inflation = leverages.column(a);
      if (!inflate_for_leaving_out(left_out.data(), roots.data(), n, inflation))
        sums.row(a).setConstant(kInfinity);
      for (Index t = 0; t < targets; ++t)
        sums(a, t) +=
            scaled_squared_distance(y.column(t), fitted.column(t * count + a), inflation, n);
    }
  }
  return sums;
}

Matrix LeaveOneOut::squared_errors(const Data& data) const {
  constexpr Index kChunks = 8, kShortestChunk = 48, kLongestChunk = 6144;
  if (data.x.columns() != x_mean_.size() || data.y.columns() != y_mean_.size())
    refuse("the rows do not match the moments");
  if (rotate_.columns() == 0) return Matrix::Constant(alphas.size(), y_mean_.size(), kInfinity);
  const double flops =
      rotate_.flops_per_row() + fit_.flops_per_row() + 4 * leverage_.flops_per_row();
  return add_up<Matrix>(data, std::clamp(data.rows() / kChunks, kShortestChunk, kLongestChunk),
                        flops, Matrix::Zero(alphas.size(), y_mean_.size()),
                        [&](const Data& part) { return errors_of_chunk(part); });
}

Matrix LeaveOneOut::mean_errors(const Matrix& total) const {
  if (total.rows() != alphas.size()) refuse("the errors do not match the alphas");
  Matrix errors = total.array().isNaN().select(kInfinity, total / weight_);
  for (Index a = 0; a < alphas.size(); ++a) {
    if (alphas[a] < least_alpha_) errors.row(a).setConstant(kInfinity);
  }
  return errors;
}

}  // namespace bayeslin
