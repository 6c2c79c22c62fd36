#include "core/evidence/ridge_curve.hpp"

#include <utility>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/reflection.hpp"
#include "core/linalg/tridiagonal.hpp"

namespace bayeslin {

RidgeCurve::RidgeCurve(const System& system, const Vector& scale)
    : diagonal_(system.features()), above_(Vector::Zero(system.features())) {
  const Vector y_scale = (system.y_norms.array() > 0).select(system.y_norms, 1);
  const auto unscale = scale.cwiseInverse().asDiagonal();
  right_ = system.y * y_scale.cwiseInverse().asDiagonal();
  if (system.factored) {
    reduce_rows(system.x * unscale);
  } else {
    right_ = unscale * right_;
    reduce_gram(unscale * system.x * unscale);
  }
}

void RidgeCurve::reduce_gram(Matrix gram) {
  const Index size = gram.cols();
  const Tridiagonal reduced = tridiagonalise(std::move(gram), right_);
  const Vector &main = reduced.main, &off = reduced.off;

  // The Cholesky factor of the tridiagonal matrix, shifted just clear of its rounding.
  const auto factor = [&](double shift) {
    for (Index j = 0; j < size; ++j) {
      const double pivot = main[j] + shift - (j > 0 ? square(above_[j - 1]) : 0);
      if (!(pivot > 0)) return false;
      diagonal_[j] = std::sqrt(pivot);
      above_[j] = off[j] / diagonal_[j];
    }
    return true;
  };
  shift_ = 8 * kEpsilon * std::max(1.0, main.maxCoeff());
  while (!factor(shift_ / 2) || !factor(shift_)) {
    shift_ *= 4;
    require_intact(shift_ < 1, "the matrix of cross-products");
  }
  for (Index j = 0; j < size; ++j) {
    if (j > 0) right_.row(j) -= above_[j - 1] * right_.row(j - 1);
    right_.row(j) /= diagonal_[j];
  }
  unexplained_ = (1 - right_.colwise().squaredNorm().array()).max(kEpsilon);
}

// Reflections from the left and the right take turns. The one from the right is rows -= along uᵀ,
// and it waits for the next step's sweep, so that each step reads the matrix once.
void RidgeCurve::reduce_rows(Matrix rows) {
  constexpr Index kManyColumns = 128, kParts = 4;
  const Index size = rows.cols();
  Vector along = Vector::Zero(rows.rows()), u = Vector::Zero(size);
  for (Index j = 0; j < size; ++j) {
    poll_interrupt();
    const Index height = rows.rows() - j, rest = size - j - 1;
    double* const v = &rows(j, j);
    add_multiple(-u[j], &along[j], height, v);
    const Reflection from_left = Reflection::make(v[0], v + 1, height - 1);
    const auto reflect = [&](double* column) {
      from_left.apply(v + 1, height - 1, column[0], column + 1);
    };
    diagonal_[j] = from_left.result;
    for (Index t = 0; t < right_.cols(); ++t) reflect(&right_(j, t));
    if (rest == 0) break;
    // The columns after the first, times the top row. Threads share them in a fixed number of
    // parts.
    const Index parts = rest > kManyColumns ? kParts : 1, each = ceil_divide(rest, parts);
    Matrix partial = Matrix::Zero(height, parts);
    parallel_for(parts, 16.0 * double(height * rest), [&](Index part) {
      for (Index c = std::min(size - 1, j + (part + 1) * each); c > j + part * each; --c) {
        double* const column = &rows(j, c);
        add_multiple(-u[c], &along[j], height, column);
        reflect(column);
        if (c > j + 1) add_multiple(column[0], column, height, &partial(0, part));
      }
    });
    const Vector times_top_row = partial.rowwise().sum();
    u.tail(rest) = rows.row(j).tail(rest);
    const double leading = std::exchange(u[j + 1], 1);
    const Reflection from_right = Reflection::make(leading, u.data() + j + 2, rest - 1);
    above_[j] = from_right.result;
    const double scale = from_right.tau == 0 ? 0 : 1 / (leading - above_[j]);
    along.tail(height) = from_right.tau * (rows.col(j + 1).tail(height) + scale * times_top_row);
  }
  unexplained_ = right_.bottomRows(rows.rows() - size).colwise().squaredNorm();
}

RidgeCurve::Point RidgeCurve::at(double a, Index target) const {
  // Rotations fold √a I into B, leaving another bidiagonal R. The objective is a sum of squares.
  constexpr double kLargestGrowth = 1e200;  // a logarithm is slow, so factors gather until this
  const Index size = diagonal_.size();
  const double added = a - shift_;
  Matrix work(size, 3);
  auto inverse_pivots = work.col(0), above = work.col(1), right = work.col(2);
  Point point{unexplained_[target], 0, 0, double(size)};
  double carried = std::sqrt(added), carried_right = 0, growth = 1;
  for (Index j = 0; j < size; ++j) {
    const double pivot_squared = square(diagonal_[j]) + square(carried);
    inverse_pivots[j] = 1 / std::sqrt(pivot_squared);
    const double cosine = diagonal_[j] * inverse_pivots[j], sine = carried * inverse_pivots[j];
    above[j] = cosine * above_[j];
    right[j] = cosine * right_(j, target) + sine * carried_right;
    const double spill = -sine * above_[j];
    const double spill_right = cosine * carried_right - sine * right_(j, target);
    carried = std::sqrt(square(spill) + added);
    carried_right = spill / carried * spill_right;
    point.objective += added * square(spill_right / carried);
    growth *= pivot_squared / a;
    if (growth > kLargestGrowth || j == size - 1)
      point.log_det += std::log(std::exchange(growth, 1));
  }
  double w = 0, row_norm = 0;  // of the row of R⁻¹, squared
  for (Index j = size - 1; j >= 0; --j) {
    w = (right[j] - above[j] * w) * inverse_pivots[j];
    row_norm = (1 + square(above[j]) * row_norm) * square(inverse_pivots[j]);
    point.penalty += a * square(w);
    point.effective -= a * row_norm;
  }
  return point;
}

}  // namespace bayeslin
