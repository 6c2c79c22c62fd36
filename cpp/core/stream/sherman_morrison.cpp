#include "core/stream/sherman_morrison.hpp"

#include "core/base/errors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {

ShermanMorrison::ShermanMorrison(const Matrix& root, const Vector& coef)
    : scales_(kMostWaiting), coef_(coef), information_(Vector(root.colwise().squaredNorm())) {
  ks_ = gains_ = Buffer(kMostWaiting * stride());
  const Vector is_open = (root.diagonal().array() > 0).cast<double>();
  Matrix covariance = root;
  covariance.diagonal().array() += 1 - is_open.array();
  if (covariance.isDiagonal(0)) {
    covariance.diagonal() = is_open.cwiseQuotient(covariance.diagonal().cwiseAbs2());
  } else {
    covariance = gram(is_open.asDiagonal() * invert_upper(covariance).transpose());
  }
  upper_ = Triangle(covariance);
  diagonal_ = Buffer(Vector(covariance.diagonal()));
}

void ShermanMorrison::open(Index j, double penalty) {
  diagonal_[j] = 1 / (penalty * inflation_);
  information_[j] = penalty * inflation_;
}

double ShermanMorrison::present_risk() const {
  return diagonal_.head(upper_.size()).cwiseProduct(information_.head(upper_.size())).maxCoeff();
}

// Rounding may not take P[j, j] below its true floor of 1 / A[j, j]. A closed feature stays zero.
Vector ShermanMorrison::present_diagonal() const {
  Vector diagonal = diagonal_.head(upper_.size());
  for (Index i = 0; i < waiting_; ++i) diagonal -= one_of(gains_, i).cwiseProduct(one_of(ks_, i));
  for (Index j = 0; j < diagonal.size(); ++j) {
    if (information_[j] > 0 && diagonal_[j] != 0)
      diagonal[j] = std::max(1 / information_[j], diagonal[j]);
  }
  return diagonal;
}

Matrix ShermanMorrison::root() const {
  // The Cholesky factor of P in reverse order, reversed, is R⁻ᵀ.
  const Index size = upper_.size();
  Matrix covariance = upper_.matrix();
  for (Index i = 0; i < waiting_; ++i) {
    subtract_product(one_of(gains_, i), Matrix(one_of(ks_, i).transpose()), covariance);
  }
  copy_upper_to_lower(covariance);
  const Vector is_open = (diagonal_.head(size).array() > 0).cast<double>();
  const Vector diagonal = (is_open.array() > 0).select(present_diagonal(), 1);
  // If rounding has cost P its definiteness, the smallest lift of the diagonal that restores it.
  constexpr double kHopelessLift = 1 / square(kEpsilon);
  for (double lift = 0; lift < kHopelessLift; lift = std::max(100 * lift, kEpsilon)) {
    covariance.diagonal() = (1 + lift) * diagonal;
    Matrix reversed = covariance.reverse();
    if (!cholesky(reversed)) continue;
    return is_open.asDiagonal() * invert_upper(Matrix(reversed.reverse().transpose())) /
           std::sqrt(inflation_);
  }
  refuse("the covariance is no longer positive definite. Use method=\"cholesky\"");
}

void ShermanMorrison::solve(double* coef, double* gain) const {
  const Index size = upper_.size();
  std::copy_n(coef_.data(), size, coef);
  std::copy_n(one_of(gains_, std::max<Index>(waiting_ - 1, 0)).data(), size, gain);
}

void ShermanMorrison::deflate() {
  const Index size = upper_.size();
  upper_.values() *= inflation_;
  diagonal_.head(size) *= inflation_;
  ks_.head(ks_.size()) *= inflation_;
  scales_.head(kMostWaiting) /= inflation_;
  information_.head(size) /= inflation_;
  inflation_ = 1;
}

// P is no longer positive definite. Keeping only a diagonal is wrong, but it is finite and safe.
void ShermanMorrison::restart() {
  upper_.values().setZero();
  diagonal_.head(upper_.size()) = present_diagonal();
  waiting_ = 0;
  for (Buffer* stale : {&ks_, &scales_, &gains_}) stale->clear();
  risk_ = kHuge;
}

bool ShermanMorrison::is_intact(Index size) const {
  return upper_.size() == size && diagonal_.holds(size) && coef_.holds(size) &&
         information_.holds(size) && waiting_ >= 0 && waiting_ <= kMostWaiting &&
         ks_.holds(kMostWaiting * stride()) && gains_.holds(ks_.size()) &&
         scales_.holds(kMostWaiting) && inflation_ > 0 && inflation_ < kInfinity &&
         upper_.is_finite();
}

}  // namespace bayeslin
