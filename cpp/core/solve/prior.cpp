#include "core/solve/prior.hpp"

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin {

Prior Prior::from_diagonal(Vector diagonal, Vector mean) {
  if (mean.size() != diagonal.size()) refuse("prior_mean does not match prior_precision");
  double log_det = 0;
  for (Index j = 0; j < diagonal.size(); ++j) {
    if (!(diagonal[j] >= 0)) {
      refuse("prior_precision is not positive semi-definite: its entry for feature ", j, " is ",
             diagonal[j]);
    }
    log_det += std::log(diagonal[j]);
  }
  return {std::move(diagonal), Matrix(), std::move(mean), 1, log_det};
}

Prior Prior::isotropic(Index size, double penalty) {
  return from_diagonal(Vector::Constant(size, penalty), Vector::Zero(size));
}

Prior Prior::from_matrix(const Matrix& precision, Vector mean) {
  const Index size = precision.rows();
  if (precision.cols() != size) refuse("prior_precision is not square");
  Prior prior = from_diagonal(precision.diagonal(), std::move(mean));
  if ((precision.array() != 0).count() == prior.rank()) return prior;

  // The matrix is scaled to a unit diagonal for this check, so that the features' units do not
  // matter.
  const Vector scale =
      (prior.diagonal.array() > 0).select(prior.diagonal.cwiseSqrt(), std::sqrt(kTiny));
  const Matrix scaled =
      scale.cwiseInverse().asDiagonal() * precision * scale.cwiseInverse().asDiagonal();
  constexpr double kSlack = 1e-8;  // a matrix that was computed, or printed to eight digits, passes
  if (!(scaled.cwiseAbs().maxCoeff() <= 1 + kSlack)) {
    refuse("prior_precision is not positive semi-definite: an entry outweighs its diagonal");
  }
  if ((scaled - scaled.transpose()).cwiseAbs().maxCoeff() > kSlack) {
    refuse("prior_precision is not symmetric, so it is not positive semi-definite");
  }
  const Spectrum spectrum = symmetric_spectrum(0.5 * (scaled + scaled.transpose()));
  if (spectrum.values[0] < -kSlack) {
    refuse("prior_precision is not positive semi-definite: it has a negative eigenvalue");
  }
  const double smallest = 8 * kEpsilon * spectrum.values[size - 1];
  const Index rank = (spectrum.values.array() > smallest).count();
  prior.root = spectrum.values.tail(rank).cwiseSqrt().asDiagonal() *
               spectrum.vectors.rightCols(rank).transpose() *
               prior.diagonal.cwiseSqrt().asDiagonal();
  prior.log_det = rank < size ? -kInfinity : prior.log_det + spectrum.values.array().log().sum();
  return prior;
}

Prior Prior::at_noise(double new_noise) const {
  const double half = std::sqrt(new_noise) / std::sqrt(noise);
  Prior scaled{diagonal * half * half, root * half, mean, new_noise,
               log_det + 2 * double(size()) * std::log(half)};
  if (!(scaled.diagonal.array() < kLargestSquare).all()) {
    refuse("prior_precision times the noise variance overflows. Rescale the data");
  }
  return scaled;
}

double Prior::quadratic(const MatrixView& columns) const {
  if (is_diagonal()) return (diagonal.cwiseSqrt().asDiagonal() * columns).squaredNorm();
  return product(root, columns).squaredNorm();
}

Matrix Prior::matrix() const { return is_diagonal() ? Matrix(diagonal.asDiagonal()) : gram(root); }

void Prior::validate(Index expected) const {
  require_intact(size() == expected && mean.size() == expected &&
                     (is_diagonal() || (root.cols() == expected && root.rows() <= expected)),
                 "the shape of the prior");
  require_intact(diagonal.allFinite() && (diagonal.array() >= 0).all() && root.allFinite() &&
                     mean.allFinite() && noise > 0 && noise < kInfinity && log_det < kInfinity,
                 "a value in the prior");
}

}  // namespace bayeslin
