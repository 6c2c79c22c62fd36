#include "core/statistics/sandwich.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// The F statistic of all the coefficients, given a root of their whitened covariance.
double wald_statistic(const Posterior& fit, const Matrix& root) {
  constexpr double kSingularRoot = 1e-6;
  const Precision& precision = *fit.precision;
  Matrix factor = precision.rank() > 0 ? row_gram(root) : Matrix();
  const Vector norms = factor.diagonal().cwiseSqrt();
  if (factor.size() == 0 || !cholesky(factor) ||
      !(factor.diagonal().minCoeff() > kSingularRoot * norms.maxCoeff()))
    return std::numeric_limits<double>::quiet_NaN();
  const Matrix whitened = product(precision.dense_root().topRows(precision.rank()), fit.coef) /
                          std::sqrt(fit.prior.noise);
  return solve_upper_transposed(factor, whitened).squaredNorm() / double(precision.rank());
}

// `root` is one of the whitened covariance, M + P.
void set_root(Posterior& fit, const Matrix& basis, const Matrix& root, double dof) {
  fit.sandwich.root.resize(fit.features() + 1, root.cols());
  fit.sandwich.root.row(0) = std::sqrt(fit.base_leverage()) * root.row(0);
  fit.sandwich.root.bottomRows(fit.features()) = product(basis, root);
  fit.sandwich.dof = dof;
  fit.sandwich.wald = wald_statistic(fit, root.bottomRows(root.rows() - 1));
}

// Beyond this size, eigenvectors cost more than the rest of a fit, and Cholesky factors stand in.
constexpr Index kLargestForSpectrum = 128;

// Returns a symmetric T for which TGT ≤ I, and which is I wherever G is.
Matrix turn_below_identity(const Matrix& products) {
  if (products.cols() <= kLargestForSpectrum) {
    const auto [values, vectors] = symmetric_spectrum(products);
    return row_gram(vectors * values.cwiseMax(1.0).array().pow(-0.25).matrix().asDiagonal());
  }
  Matrix mean = (products + Matrix::Identity(products.rows(), products.cols())) / 2;
  if (!cholesky(mean)) refuse("the residuals give no covariance. Rescale the data");
  return row_gram(invert_upper(mean));
}

// Gives the last of `robust.fits` the sandwich with this M.
// A two-way M has had `overlap` taken from it, and gets that back wherever it has turned negative.
void set_sandwich(RobustFits& robust, const Matrix& meat, double dof, const Matrix& overlap = {}) {
  constexpr double kRoundingOfMeat = 1e-9;
  Posterior& fit = robust.fits.back();
  const Matrix basis = score_basis(fit);
  if (meat.rows() != basis.cols() || meat.cols() != basis.cols())
    refuse("the scores do not match the fit");
  if (!meat.allFinite()) refuse("the covariance overflows float64. Rescale the data");
  const Matrix whole = meat + whitened_penalty(fit, basis);
  if (whole.cols() > kLargestForSpectrum) {
    constexpr double kRoundingOfFactor = 1e-13;  // this lets a singular covariance through
    Matrix root = whole;
    root.diagonal().array() += kRoundingOfFactor * whole.diagonal().maxCoeff();
    if (cholesky(root))
      return set_root(fit, basis, Matrix(root.triangularView<Eigen::Upper>().transpose()), dof);
  }
  auto [values, vectors] = symmetric_spectrum(whole);
  const double least = -kRoundingOfMeat * values.cwiseAbs().maxCoeff();
  for (Index k = 0; overlap.size() > 0 && k < values.size() && values[k] < least; ++k) {
    robust.was_indefinite = true;
    values[k] += vectors.col(k).dot(overlap * vectors.col(k));
  }
  const Matrix root = vectors * values.cwiseMax(0.0).cwiseSqrt().asDiagonal();
  set_root(fit, basis, root, dof);
}

// The rows less the parameters. With none, every error is infinite if the noise was learned.
double spare_rows(const Posterior& fit, const Absorbed* absorbed) {
  if (fit.learns_noise) return fit.dof;
  const double spare = fit.row_weight() - (absorbed ? double(absorbed->rank) : fit.has_intercept) -
                       fit.precision->effective_coefficients(fit.prior);
  if (!(spare > kNoDof))
    refuse("robust errors come from the residuals, and this fit leaves none. Add rows");
  return spare;
}

}  // namespace

Matrix whitened_penalty(const Posterior& fit, const Matrix& basis) {
  const Prior& prior = fit.prior;
  Matrix penalty = Matrix::Zero(basis.cols(), basis.cols());
  if (prior.rank() > 0) {
    penalty = prior.is_diagonal() ? gram(prior.diagonal.cwiseSqrt().asDiagonal() * basis)
                                  : gram(product(prior.root, basis));
  }
  if (fit.prior_weight() == 0) return penalty;
  Vector row = -transposed_product(basis, fit.mean.origin);
  row[0] = std::sqrt(fit.base_leverage());
  return penalty + fit.prior_weight() * row * row.transpose();
}

Posterior with_whitened_root(Posterior fit, const Matrix& root) {
  set_root(fit, score_basis(fit), root, fit.dof);
  return fit;
}

RobustFits with_row_errors(const ScoredFits& fits, Robust kind,
                           const std::vector<Matrix>& products) {
  RobustFits robust;
  for (Index t = 0; t < length(fits.fits); ++t) {
    const Posterior& fit = robust.fits.emplace_back(*fits.fits[t]);
    const double spare = spare_rows(fit, fits.absorbed);
    if (!(spare > 0)) continue;
    const double factor = kind == Robust::hc1 ? fit.row_weight() / spare : 1;
    set_sandwich(robust, products.at(t) * factor, spare);
  }
  return robust;
}

Posterior with_design_effect(Posterior fit, double effect) {
  const Precision& precision = *fit.precision;
  if (fit.sandwich || precision.subspace() || (fit.learns_noise && !(fit.dof > 0))) return fit;
  const Index rank = precision.rank();
  fit.sandwich = {std::sqrt(effect) * fit.centred_root(),
                  fit.learns_noise ? fit.dof : kInfinity,
                  std::numeric_limits<double>::quiet_NaN(),
                  {}};
  if (rank > 0) {
    const Vector whitened = precision.dense_root().topRows(rank) * fit.coef;
    fit.sandwich.wald = whitened.squaredNorm() / (fit.prior.noise * effect * double(rank));
  }
  return fit;
}

RobustFits with_cluster_errors(const ScoredFits& fits, const std::vector<MatrixView>& sums,
                               const Indices& crossing) {
  if (sums.size() != 1 && sums.size() != 3) refuse("cluster takes one factor or two");
  RobustFits robust;
  for (const MatrixView& table : sums)
    robust.clusters.push_back((table.row(0).array() > 0).count());
  const Index fewest = *std::min_element(robust.clusters.begin(), robust.clusters.end());
  if (fewest < 2)
    refuse("cluster has only one key with any weight, and errors need two clusters at least");
  // A factor that is nested in the clusters costs nothing, since its effects cancel in their sums.
  const Absorbed* const absorbed = fits.absorbed;
  const bool has_nested = absorbed && length(crossing) < absorbed->table.factors();
  const Index nested = has_nested ? absorbed->rank - absorbed->rank_bound(crossing) : 0;
  for (Index t = 0, first = 1; t < length(fits.fits); ++t) {
    const Posterior& fit = robust.fits.emplace_back(*fits.fits[t]);
    const Index size = fit.precision->rank() + 1;
    Matrix meat = Matrix::Zero(size, size), overlap = meat;
    for (Index c = 0; c < length(sums); ++c) {
      if (sums[c].rows() < first + size) refuse("the scores do not match the fit");
      const double factor = double(robust.clusters[c]) / double(robust.clusters[c] - 1);
      (c == 2 ? overlap : meat) += factor * row_gram(sums[c].middleRows(first, size));
    }
    first += size;
    const double spare = spare_rows(fit, absorbed);
    if (!(spare > 0)) continue;
    const double factor = (fit.row_weight() - 1) / (spare + double(nested));
    set_sandwich(robust, factor * (meat - overlap), double(fewest - 1), factor * overlap);
  }
  return robust;
}

Posterior with_sampled_errors(Posterior fit, const Influence& influence, const Residuals& residuals,
                              const Vector& variances, double share) {
  const Matrix basis = score_basis(fit);
  if (variances.size() != residuals.scores.size()) refuse("the scores do not match the fit");
  const Vector weights = residuals.weights / share;
  const Matrix products = influence.products(weights);
  Vector squares = residuals.scores.cwiseAbs2();
  Matrix turn;
  if (share < 1) {
    // All the rows gave the mean variance, and none of their directions can have more than the
    // whole precision.
    squares *= variances.dot(residuals.counts) / squares.dot(residuals.counts);
  }
  // Rows can seem to have more also where a family's fit took its curvature from their y.
  constexpr double kRounding = 1e-6;
  Matrix rest = (1 + kRounding) * Matrix::Identity(products.rows(), products.cols()) - products;
  if (share < 1 || !cholesky(rest)) turn = turn_below_identity(products);
  const Vector leverages =
      influence.squares(turn).array() * weights.array() / residuals.frequencies.array().max(1.0);
  const Vector v =
      (residuals.counts.array() > 0).select(squares + leverages.cwiseProduct(variances), variances);
  Matrix meat = influence.products(weights.cwiseProduct(v)) - products;
  if (turn.size() > 0) meat = product(turn, product(meat, turn));
  // Rounding must not take a direction whose rows all lie on the fit below zero.
  constexpr double kLeastVariance = 1e-10;
  meat.diagonal().array() += 1 + kLeastVariance;
  if (!meat.allFinite() || !cholesky(meat))
    refuse("the residuals give no covariance. Rescale the data, or use noise=\"constant\"");
  set_root(fit, basis, Matrix(meat.triangularView<Eigen::Upper>().transpose()), fit.dof);
  return fit;
}

}  // namespace bayeslin
