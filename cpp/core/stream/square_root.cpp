#include "core/stream/square_root.hpp"

#include "core/linalg/products.hpp"

namespace bayeslin {

SquareRoot::SquareRoot(const Matrix& root, const Vector& coef)
    : inverse_pivots_(coef.size()), rotated_(coef.size()), sines_(coef.size()) {
  const Index size = coef.size();
  const Vector inverse = (root.diagonal().array() > 0).select(root.diagonal().cwiseInverse(), 0);
  Matrix upper = inverse.asDiagonal() * root;
  upper.diagonal().setOnes();
  upper_ = Triangle(upper);
  inverse_pivots_.head(size) = inverse.cwiseAbs2();
  rotated_.head(size) = product(upper, coef);
}

Matrix SquareRoot::root() const {
  Matrix upper = upper_.matrix();
  upper.diagonal().setOnes();
  const auto inverse = inverse_pivots_.head(upper_.size()).array();
  const Vector pivots = (inverse > 0).select(inverse.sqrt().inverse(), 0);
  return pivots.asDiagonal() * upper;
}

Vector SquareRoot::information() const {
  const Index width = upper_.width(), end = upper_.padded_size();
  const auto inverse = inverse_pivots_.head(end).array();
  const Vector pivots = (inverse > 0).select(inverse.inverse(), 0);
  Vector diagonal = pivots;
  const double* u = upper_.data();
  for (Index b = 0; b < end; b += width) {
    for (Index c = b; c < end; c += width) {
      for (Index i = b; i < b + width; ++i) {
        for (Index j = c; j < c + width; ++j, ++u) diagonal[j] += pivots[i] * *u * *u;
      }
    }
  }
  return diagonal.head(upper_.size());
}

bool SquareRoot::is_intact(Index size) const {
  return upper_.size() == size && inverse_pivots_.holds(size) && rotated_.holds(size) &&
         sines_.holds(size) && inverse_pivots_.head(size).minCoeff() >= 0 && upper_.is_finite();
}

}  // namespace bayeslin
