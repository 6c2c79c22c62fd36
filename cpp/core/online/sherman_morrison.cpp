#include "sherman_morrison.hpp"

#include "../errors.hpp"
#include "../linalg.hpp"

namespace bayeslin {
namespace {

Buffer buffer_of(const Vector& values) {
  Buffer buffer(values.size());
  buffer.head(values.size()) = values;
  return buffer;
}

}  // namespace

ShermanMorrison::ShermanMorrison(const Matrix& root, const Vector& coef)
    : last_k_(coef.size()),
      last_gain_(coef.size()),
      coef_(buffer_of(coef)),
      information_(buffer_of(root.colwise().squaredNorm())),
      k_(coef.size()) {
  const Vector is_open = (root.diagonal().array() > 0).cast<double>();
  Matrix covariance = root;
  covariance.diagonal().array() += 1 - is_open.array();
  if (covariance.isDiagonal(0)) {
    covariance.diagonal() = is_open.cwiseQuotient(covariance.diagonal().cwiseAbs2());
  } else {
    covariance = gram(is_open.asDiagonal() * invert_upper(covariance).transpose());
  }
  upper_ = Triangle(covariance);
  diagonal_ = buffer_of(covariance.diagonal());
  risk_ = covariance.diagonal().cwiseProduct(information_.head(coef.size())).maxCoeff();
}

void ShermanMorrison::open(Index j, double penalty) {
  diagonal_[j] = 1 / (penalty * inflation_);
  information_[j] = penalty * inflation_;
}

Matrix ShermanMorrison::root() const {
  // The Cholesky factor of P in reverse order, reversed, is R⁻ᵀ.
  const Index size = upper_.size();
  Matrix covariance = upper_.matrix() - last_gain_.head(size) * last_k_.head(size).transpose();
  copy_upper_to_lower(covariance);
  const Vector is_open = (diagonal_.head(size).array() > 0).cast<double>();
  const Vector diagonal = (is_open.array() > 0).select(diagonal_.head(size), 1);
  // If rounding has cost P its definiteness, the smallest lift of the diagonal that restores it.
  for (double lift = 0; lift < 1e30; lift = std::max(100 * lift, kEpsilon)) {
    covariance.diagonal() = (1 + lift) * diagonal;
    Matrix reversed = covariance.reverse();
    if (!cholesky(reversed)) continue;
    return is_open.asDiagonal() * invert_upper(Matrix(reversed.reverse().transpose())) /
           std::sqrt(inflation_);
  }
  refuse("the covariance is no longer positive definite. Use method=\"cholesky\"");
}

Step ShermanMorrison::forecast(double* x) const {
  using namespace simd;
  const Index size = upper_.size(), end = upper_.panels() * kWidth;
  const double* u = upper_.panel(0);
  Pack stored = zero();
  for (Index b = 0; b < end; b += kWidth) {
    for (Index c = b; c < end; c += kWidth) {
      Pack down_columns = zero();
      BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i, u += kWidth)
        down_columns = fma(load(u), splat(x[b + i]), down_columns);
      stored = fma(down_columns, load(x + c), stored);
    }
  }
  double waiting = 0, earlier = 0;
  for (Index j = 0; j < size; ++j) {
    waiting += earlier * last_k_[j] * x[j];
    earlier += last_gain_[j] * x[j];
  }
  const Eigen::Map<const Vector> row(x, size);
  const double leverage =
      row.cwiseProduct(diagonal_.head(size)).dot(row) + 2 * (sum(stored) - waiting);
  return {row.dot(coef_.head(size)), std::max(0.0, inflation_ * leverage)};
}

void ShermanMorrison::solve(double* coef, double* gain) const {
  std::copy_n(coef_.data(), upper_.size(), coef);
  std::copy_n(last_gain_.data(), upper_.size(), gain);
}

void ShermanMorrison::deflate() {
  const Index size = upper_.size();
  upper_.values() *= inflation_;
  diagonal_.head(size) *= inflation_;
  last_k_.head(size) *= inflation_;
  information_.head(size) /= inflation_;
  inflation_ = 1;
}

// P is no longer positive definite. Keeping only a diagonal is wrong, but it is finite and safe.
void ShermanMorrison::restart() {
  upper_.values().setZero();
  last_k_.clear();
  last_gain_.clear();
  for (Index j = 0; j < upper_.size(); ++j) {
    if (information_[j] > 0) diagonal_[j] = std::max(1 / information_[j], diagonal_[j]);
  }
  risk_ = 1e300;
}

void ShermanMorrison::validate(Index size) {
  require_intact(upper_.size() == size && diagonal_.holds(size) && last_k_.holds(size) &&
                     last_gain_.holds(size) && coef_.holds(size) && information_.holds(size) &&
                     inflation_ > 0 && inflation_ < kInfinity && upper_.matrix().allFinite(),
                 "the stream's covariance");
  k_ = Buffer(size);
}

}  // namespace bayeslin
