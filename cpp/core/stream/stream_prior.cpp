#include "core/stream/stream_prior.hpp"

#include "core/base/errors.hpp"
#include "core/kernels/householder.hpp"

namespace bayeslin {

StreamPrior StreamPrior::from(const Prior& prior, double share) {
  const Index size = prior.size();
  StreamPrior result{Matrix(), prior.mean, Buffer(size), {}, Buffer(size), share};
  const Vector is_flat = (prior.diagonal.array() == 0).cast<double>();
  result.is_weak.head(size) = is_flat;
  if (prior.is_diagonal()) {
    result.wanted.head(size) = prior.diagonal;
  } else {
    // A singular matrix gets a larger diagonal, by no more than the rounding of its entries.
    const double lift = prior.rank() < size ? kEpsilon : 0;
    result.rows = (lift * prior.diagonal).cwiseSqrt().asDiagonal();
    absorb_rows(result.rows, prior.root);
    result.rows.diagonal() += is_flat;
    result.wanted.head(size) = 1 - is_flat.array();
  }
  result.held = result.wanted;
  return result;
}

StreamPrior StreamPrior::widened(const Sources& sources, const Prior& stated) const {
  if (rows.size() > 0 || !stated.is_diagonal())
    refuse("a stream whose prior is a matrix cannot gain features");
  StreamPrior wider = from(stated, share);
  place_by(sources, mean.data(), wider.mean.data());
  for (const auto part : {&StreamPrior::wanted, &StreamPrior::held, &StreamPrior::is_weak})
    place_by(sources, (this->*part).data(), (wider.*part).data());
  wider.unit = unit;
  wider.level = {Vector::Zero(length(sources)), level.y, level.weight};
  if (level.weight > 0) place_by(sources, level.x.data(), wider.level.x.data());
  return wider;
}

Matrix StreamPrior::root() const {
  const Vector roots = held.head(size()).cwiseSqrt();
  return rows.size() == 0 ? Matrix(roots.asDiagonal()) : roots.asDiagonal() * rows;
}

Prior StreamPrior::in_effect(double noise) const {
  Prior prior = Prior::from_diagonal(held.head(size()), mean);
  prior.noise = noise;
  if (rows.size() == 0) return prior;
  prior.root = root();
  prior.diagonal = prior.root.colwise().squaredNorm();
  prior.log_det += 2 * rows.diagonal().array().log().sum();
  return prior;
}

double StreamPrior::quadratic(const double* v, double* scratch) const {
  if (rows.size() > 0) {
    // v may be the scratch itself, since entry r needs only the entries from r on.
    for (Index r = 0; r < size(); ++r) {
      scratch[r] = rows.row(r).tail(size() - r).dot(Numbers(v + r, size() - r));
    }
    v = scratch;
  }
  const Numbers along(v, size());
  return along.cwiseProduct(held.head(size())).dot(along);
}

double StreamPrior::penalty(const double* coef, double* scratch) const {
  Eigen::Map<Vector>(scratch, size()) = Numbers(coef, size()) - mean;
  return quadratic(scratch, scratch);
}

double StreamPrior::pseudo_row(Index r, double* x) const {
  if (rows.size() == 0) {
    x[r] = 1;
    return mean[r];
  }
  Eigen::Map<Vector>(x, size()) = rows.row(r);
  return rows.row(r).dot(mean);
}

double StreamPrior::largest_value() const {
  double largest = kLargestInStream;
  for (Index r = 0; r < size(); ++r) {
    const double pivot = std::sqrt(wanted[r]) * (rows.size() > 0 ? rows(r, r) : 1);
    if (is_weak[r] == 0) largest = std::min(largest, kLargestOverPrior * pivot);
  }
  return largest;
}

void StreamPrior::validate() const {
  const Index d = size();
  require_intact(
      mean.allFinite() && wanted.holds(d) && held.holds(d) && is_weak.holds(d) &&
          (rows.size() == 0 || (rows.rows() == d && rows.cols() == d && rows.allFinite())) &&
          (held.head(d).array() >= 0).all() && (wanted.head(d).array() >= 0).all() && share > 0 &&
          share < 1 && unit > 0 && unit < kInfinity && level.is_intact(d),
      "the stream's prior");
}

}  // namespace bayeslin
