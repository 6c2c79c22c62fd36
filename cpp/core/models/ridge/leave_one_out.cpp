#include "core/models/ridge/leave_one_out.hpp"

#include "core/base/memory.hpp"
#include "core/data/pass.hpp"
#include "core/kernels/left_out.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

constexpr Index kMostRows = 96;  // in a block

// Returns a grid from far below the smallest eigenvalue of XᵀX to far above the largest.
Vector default_alphas(const System& system) {
  constexpr double kDecadesBelow = 6, kDecadesAbove = 3, kPerDecade = 5;
  // Each tenfold increase in the rows beyond this can afford a tenth of the shrinkage.
  constexpr double kManyRows = 1e3;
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
  // An alpha that is lost in rounding error is raised by this factor.
  constexpr double kRaise = 100;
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
  Spectrum spectrum = spectrum_of_gram(root, condition);
  if (precision.subspace())
    spectrum.vectors = product(precision.subspace()->basis, spectrum.vectors);
  Matrix cross = transposed_product(
      spectrum.vectors, system.factored ? transposed_product(system.x, system.y) : system.y);
  return {std::move(spectrum), std::move(cross), alpha, solution.error};
}

}  // namespace

LeaveOneOut::LeaveOneOut(const Moments& moments, bool fit_intercept, Vector given,
                         const std::vector<LevelRange>& categoricals)
    : moments_(moments), has_intercept_(fit_intercept) {
  System system(moments, fit_intercept);
  system.require_resolved_targets();
  if (fit_intercept && moments.rows < 2 && system.weight <= 1)
    refuse("leaving one out needs two rows or more, but X has 1 sample");
  x_mean_ = system.x_mean;
  y_mean_ = system.y_mean;
  alphas = given.size() > 0 ? std::move(given) : default_alphas(system);
  require_memory(double(system.features()), double(alphas.size() * system.targets()), 2,
                 "Use fewer alphas or targets");

  LevelRange largest{0, 0};
  for (const LevelRange& levels : categoricals) {
    if (levels.first < 0 || levels.count < 1 || levels.count > moments.features - levels.first)
      refuse("there is no such categorical");
    if (moments.precise) break;
    if (fit_intercept) fill_null_direction(moments_.second_moments, levels);
    if (levels.count > largest.count) largest = levels;
  }
  if (RidgeByLevel::is_quicker(system.features(), largest.count, alphas.size())) {
    accuracy.coef = by_level_.emplace(system, largest, categoricals, alphas).error;
    least_alpha_ = alphas.minCoeff();
    if (!accuracy.wants_more_digits()) {
      note_spectrum(by_level_->eigenvalues);
      return;
    }
    by_level_.reset();
  }
  if (largest.count > 0) system = System(moments_, fit_intercept);
  Solver solver(std::move(system));
  decompose_all(solver);
}

void LeaveOneOut::note_spectrum(const Vector& eigenvalues) {
  // An eigenvalue this far below the least alpha is rounding error. If an alpha shrinks a direction
  // by less than a thousandth, a smaller alpha gains nothing there. If it shrinks it by more than
  // 99%, a larger alpha gains nothing.
  constexpr double kOnlyRounding = 1e-6, kUnshrunk = 1e-3, kShrunkAway = 1e-2;
  for (const double eigenvalue : eigenvalues) {
    can_go_lower |=
        eigenvalue > kOnlyRounding * least_alpha_ && least_alpha_ > kUnshrunk * eigenvalue;
    can_go_higher |= eigenvalue > kShrunkAway * alphas.maxCoeff();
  }
}

void LeaveOneOut::decompose_all(Solver& solver) {
  const System& system = solver.system();
  Decomposition parts = decompose(solver, alphas.minCoeff());
  least_alpha_ = parts.alpha;
  accuracy.coef = parts.error;
  note_spectrum(parts.spectrum.values.array() - least_alpha_);

  const Index rank = parts.spectrum.values.size(), count = alphas.size();
  if (rank == 0) return;
  Matrix inverses(rank, count);
  for (Index a = 0; a < count; ++a)
    inverses.col(a) =
        (parts.spectrum.values.array() + std::max(0.0, alphas[a] - least_alpha_)).inverse();
  for (Index first = 0; first < system.targets(); first += kTargetsAtOnce) {
    Matrix fits(rank, count * std::min(kTargetsAtOnce, system.targets() - first));
    for (Index c = 0; c < fits.cols(); ++c)
      fits.col(c) = parts.cross.col(first + c / count).cwiseProduct(inverses.col(c % count));
    fit_.emplace_back(fits, Vector::Zero(fits.cols()), false);
  }
  vectors_ = std::move(parts.spectrum.vectors);
  leverage_ =
      Projection(inverses, Vector::Constant(count, system.has_intercept / moments_.weight), false);
}

Matrix LeaveOneOut::errors_of_chunk(const Data& data, const SplitRows& rows, Index begin,
                                    const Forecaster& forecast) const {
  const Index count = alphas.size(), targets = y_mean_.size();
  const Index capacity = Block::rows_within(
      kSecondLevelBytes, std::max(vectors_.cols(), rows.plain.columns()), kMostRows);
  const Vector origin = rows.plain_part(x_mean_.origin);
  Block x(capacity, origin.size()), y(capacity, targets),
      fitted(capacity, count * std::min(targets, kTargetsAtOnce)), leverages(capacity, count);
  Vector weights(capacity), left_out(capacity), roots(capacity);
  Matrix sums = Matrix::Zero(count, targets);
  for (Index first = 0; first < data.rows(); first += capacity) {
    const Index n = std::min(capacity, data.rows() - first);
    poll_interrupt();
    rows.plain.pack(begin + first, n, origin.data(), x);
    data.y.pack(first, n, y_mean_.origin.data(), y);
    y.view().rowwise() -= y_mean_.offset.transpose();
    data.weights(first, n, weights.data());
    // A row that counts once is left out whole, whatever it weighs.
    left_out.head(n) = weights.head(n).cwiseMin(data.scaled ? kInfinity : 1.0);
    roots.head(n) = weights.head(n).cwiseSqrt();
    for (Index start = 0; start < targets; start += kTargetsAtOnce) {
      forecast(begin + first, start / kTargetsAtOnce, x, fitted, leverages);
      for (Index a = 0; a < count; ++a) {
        double* const inflation = leverages.column(a);
        const bool is_known = inflate_for_leaving_out(left_out.data(), roots.data(), n, inflation);
        for (Index t = start; t < std::min(targets, start + kTargetsAtOnce); ++t) {
          const double* const fit = fitted.column((t - start) * count + a);
          sums(a, t) +=
              is_known ? scaled_squared_distance(y.column(t), fit, inflation, n) : kInfinity;
        }
      }
    }
  }
  return sums;
}

Matrix LeaveOneOut::squared_errors(const Data& data) const {
  constexpr Index kChunks = 8, kShortestChunk = 48, kLongestChunk = 6144;
  if (data.x.columns() != x_mean_.size() || data.y.columns() != y_mean_.size())
    refuse("the rows do not match the moments");
  const Matrix none = Matrix::Zero(alphas.size(), y_mean_.size());
  const Index chunk = std::clamp(data.rows() / kChunks, kShortestChunk, kLongestChunk);
  if (by_level_) {
    const SplitRows rows = by_level_->split(data.x);
    return add_up(data, chunk, by_level_->flops_per_row(), none,
                  [&](const Data& part, Index begin) {
                    return errors_of_chunk(
                        part, rows, begin,
                        [&](Index first, Index group, Block& x, Block& fitted, Block& leverages) {
                          by_level_->forecast(rows, first, group, x, fitted, leverages);
                        });
                  });
  }
  if (vectors_.size() == 0) return none.array() + kInfinity;
  const SplitRows rows(data.x);
  const RowMap rotate(rows, x_mean_, vectors_, {}, RowMap::Use::values);
  const double flops = rotate.flops_per_row() + double(fit_.size()) * fit_[0].flops_per_row() +
                       4 * leverage_.flops_per_row();
  return add_up(data, chunk, flops, none, [&](const Data& part, Index begin) {
    Block z(kMostRows, vectors_.cols()), squares(kMostRows, vectors_.cols());
    return errors_of_chunk(
        part, rows, begin,
        [&](Index first, Index group, Block& x, Block& fitted, Block& leverages) {
          if (group == 0) {
            rotate.apply(first, x, z, rows.plain.upcoming(first + x.rows(), x.rows()));
            squares.resize(z.rows());
            for (Index j = 0; j < z.columns(); ++j)
              bayeslin::squares(z.column(j), z.rows(), squares.column(j));
          }
          fit_[group].apply(z, fitted);
          leverage_.apply(squares, leverages);
        });
  });
}

Matrix LeaveOneOut::mean_errors(const Matrix& total) const {
  if (total.rows() != alphas.size()) refuse("the errors do not match the alphas");
  Matrix errors = total.array().isNaN().select(kInfinity, total / moments_.weight);
  for (Index a = 0; a < alphas.size(); ++a) {
    if (alphas[a] < least_alpha_) errors.row(a).setConstant(kInfinity);
  }
  return errors;
}

}  // namespace bayeslin
