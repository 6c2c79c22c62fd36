#include "core/questions/constraints.hpp"

#include <algorithm>

#include "core/base/parallel.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/questions/nearest.hpp"
#include "core/questions/truncated.hpp"

namespace bayeslin {
namespace {

constexpr Index kKeptDraws = 2000;

// Returns a lower-triangular L with LLᵀ = rows rowsᵀ.
Matrix lower_root(const Matrix& rows) {
  Matrix root = Matrix::Zero(rows.rows(), rows.rows()), columns = rows.transpose();
  absorb_rows(root, columns);
  return root.transpose() *
         root.diagonal().unaryExpr([](double x) { return x < 0 ? -1.0 : 1.0; }).asDiagonal();
}

// Evenly spaced quantiles of a standard normal, in an order that has no pattern.
const Vector& shuffled_scores() {
  static const Vector scores = [] {
    constexpr Index kStride = 1237;  // it shares no factor with kKeptDraws
    Vector found(kKeptDraws);
    for (Index k = 0; k < kKeptDraws; ++k)
      found[k] = normal_exceeded((double(k * kStride % kKeptDraws) + 0.5) / kKeptDraws);
    return found;
  }();
  return scores;
}

// Moves each draw of some curves to the nearest that keeps the bounds. `root` is that of their
// covariance.
void give_shape(const Matrix& root, const Matrix& bounds, const Matrix& inverse, Matrix& draws) {
  constexpr double kClearance = 1e-9;  // in deviations, so that rounding takes no draw across
  const Matrix normals = product(bounds, root), products = row_gram(normals);
  const Nearest nearest(normals);
  const Vector least = kClearance * products.diagonal().cwiseSqrt();
  Matrix slack = product(bounds, draws);
  parallel_for(draws.cols(), 1e3 * double(draws.size()), [&](Index k) {
    slack.col(k) = (slack.col(k) + products * nearest.forces(slack.col(k))).cwiseMax(least);
  });
  draws = product(inverse, slack);
}

}  // namespace

Constrained Constrained::of(const Posterior& free, Indices features, Index signs,
                            const Matrix& bounds, const Matrix& inverse, double dof) {
  const Index size = length(features), p = free.features() + free.has_intercept;
  Indices places;
  for (const Index j : features) {
    if (j < 0 || j >= free.features()) refuse("there is no feature ", j);
    places.push_back(j + free.has_intercept);
  }
  for (const Matrix* each : {&bounds, &inverse})
    if (each->rows() != size || each->cols() != size) refuse("each coefficient needs one bound");
  if (signs < 0 || signs > size) refuse("there are not so many signs");
  const Matrix all = free.contrast_root(Matrix::Identity(p, p)), own = all(places, Eigen::all);
  const Matrix root = lower_root(own);
  constexpr double kSingularShare = 1e-7;
  if (!(root.diagonal().array() > kSingularShare * own.rowwise().norm().array()).all()) {
    refuse(
        "a sign or a shape needs the covariance of its coefficients, and that is singular. Use "
        "more clusters, or fewer knots");
  }
  const Matrix whiten = invert_upper(Matrix(root.transpose())).transpose();
  const Vector centre = free.coef(features);
  const Index shaped = size - signs;
  Matrix whitened(signs, kKeptDraws);
  Vector middle = Vector::Zero(signs);  // of the whole chain, which is longer than what is kept
  if (signs > 0) {
    const Index thinning = std::clamp<Index>(50 / signs, 2, 20);
    const auto of_signs = [&](const Matrix& each) { return each.topLeftCorner(signs, signs); };
    Matrix chain =
        truncated_draws(of_signs(bounds) * centre.head(signs), of_signs(bounds) * of_signs(root),
                        of_signs(whiten) * of_signs(inverse), dof, thinning * kKeptDraws);
    if (signs == 1) std::sort(chain.data(), chain.data() + chain.size());  // for even quantiles
    middle = chain.rowwise().mean();
    whitened = chain(Eigen::all, Eigen::seqN(thinning / 2, kKeptDraws, thinning));
  }
  Matrix draws(size, kKeptDraws);
  draws.topRows(signs) = whitened;
  draws.bottomRows(shaped) = further_draws(whitened, shaped, dof);
  draws = product(root, draws).colwise() + centre;
  if (shaped > 0) {
    const auto of_curves = [&](const Matrix& each) {
      return each.bottomRightCorner(shaped, shaped);
    };
    Matrix curves = draws.bottomRows(shaped);
    give_shape(of_curves(root), of_curves(bounds), of_curves(inverse), curves);
    draws.bottomRows(shaped) = curves;
  }
  Vector mean = draws.rowwise().mean();
  mean.head(signs) = centre.head(signs) + root.topLeftCorner(signs, signs) * middle;
  Constrained found{std::move(features), mean, draws.colwise() - mean, {}, centre, root, signs};
  found.link = product(product(all, Matrix(product(whiten, own).transpose())), whiten);
  found.link(places, Eigen::all) = Matrix::Identity(size, size);
  return found;
}

Posterior Constrained::joined(Posterior pinned, const Posterior& free) const {
  const Index d = pinned.features(), size = mean.size();
  if (link.rows() != d + pinned.has_intercept || free.features() != d)
    refuse("the constraints do not match the fit");
  Matrix centred = Matrix::Zero(d + 1, size);
  centred.bottomRows(link.rows()) = link;
  if (pinned.has_intercept) centred.row(0) += pinned.mean.origin.transpose() * link.bottomRows(d);
  Matrix rest = pinned.centred_root();
  for (const Index j : features) rest.row(1 + j).setZero();
  Matrix both(d + 1, rest.cols() + size);
  both << rest, product(centred, lower_root(draws)) / std::sqrt(kKeptDraws * pinned.prior.noise);
  // The features that the fit dropped have no variance, so the root needs no column for them.
  Indices kept{0};
  const Indices dropped = free.precision->dropped();
  for (Index j = 0; j < d; ++j)
    if (std::find(dropped.begin(), dropped.end(), j) == dropped.end()) kept.push_back(1 + j);
  Matrix root = Matrix::Zero(d + 1, length(kept));
  root(kept, Eigen::all) = lower_root(both(kept, Eigen::all));
  pinned.sandwich = {std::move(root), pinned.interval_dof(),
                     std::numeric_limits<double>::quiet_NaN(), pinned.sandwich.unknown};
  pinned.coef(features) = mean;
  const double noise = pinned.prior.noise;
  pinned.prior = free.prior;
  pinned.prior.noise = noise;
  pinned.precision = free.precision;
  pinned.log_evidence = -kInfinity;
  return pinned;
}

Vector Constrained::deviations(const MatrixView& loadings) const {
  if (loadings.cols() != mean.size()) refuse("the constraints do not match the fit");
  return product(loadings, lower_root(draws)).rowwise().norm() / std::sqrt(double(kKeptDraws));
}

Matrix Constrained::intervals(const MatrixView& loadings, const VectorView& means,
                              const VectorView& stds, const VectorView& widths, double tail) const {
  const Index count = loadings.rows();
  if (loadings.cols() != mean.size() || means.size() != count || stds.size() != count ||
      widths.size() != count || !(tail > 0 && tail <= 0.5))
    refuse("the constraints do not match the fit");
  constexpr Index kSums = 32;
  constexpr double kRoundingShare = 1e-9;  // of a variance
  const Index place = Index(tail * kKeptDraws * (1 - kEpsilon));
  Matrix found(count, 4);
  parallel_for(ceil_divide(count, kSums), 100.0 * kKeptDraws * double(count), [&](Index task) {
    const Index first = task * kSums, size = std::min(kSums, count - first);
    Matrix sums = transposed_product(draws, Matrix(loadings.middleRows(first, size).transpose()));
    for (Index k = 0, i = first; k < size; ++k, ++i) {
      if (!std::isfinite(means[i] + stds[i] * widths[i])) {
        found.row(i) << -kInfinity, kInfinity, 0.5, 0;
        continue;
      }
      auto values = sums.col(k);
      const double rest = square(stds[i]) - values.squaredNorm() / kKeptDraws;
      if (rest > kRoundingShare * square(stds[i]))
        values += std::sqrt(rest) * widths[i] * shuffled_scores();
      values.array() += means[i];
      const double free_variance =
          (loadings.row(i) * free_root).squaredNorm() + std::max(rest, 0.0);
      found(i, 3) = (means[i] + loadings.row(i).dot(free_mean - mean)) / std::sqrt(free_variance);
      double *const begin = values.data(), *const end = begin + kKeptDraws;
      std::nth_element(begin, begin + place, end);
      found(i, 0) = begin[place];
      std::nth_element(begin + place, end - 1 - place, end);
      found(i, 1) = end[-1 - place];
      found(i, 2) = double((values.array() > 0).count()) / kKeptDraws;
    }
  });
  return found;
}

void Constrained::validate() const {
  const Index size = length(features);
  require_intact(size > 0 && signs >= 0 && signs <= size && mean.size() == size &&
                     draws.rows() == size && draws.cols() == kKeptDraws && link.cols() == size &&
                     mean.allFinite() && draws.allFinite() && link.allFinite() &&
                     free_mean.size() == size && free_root.rows() == size &&
                     free_root.cols() == size && free_mean.allFinite() && free_root.allFinite(),
                 "the constraints");
}

}  // namespace bayeslin
