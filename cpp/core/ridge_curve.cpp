#include "ridge_curve.hpp"

#include <utility>

#include "errors.hpp"
#include "kernels/simd.hpp"
#include "parallel.hpp"

namespace bayeslin {
namespace {

// Turns v into a unit vector whose reflection, I - 2vvᵀ, sends the old v to (result, 0, ..., 0).
double make_reflection(Eigen::Ref<Vector> v) {
  const double length = v.norm();
  if (length < 1e-140) {
    v.setZero();
    return 0;
  }
  const double result = v[0] > 0 ? -length : length;
  v[0] -= result;
  v.normalize();
  return result;
}

void reflect_columns(const VectorView& v, MatrixSpan columns) {
  for (auto column : columns.colwise()) column -= (2 * v.dot(column)) * v;
}

// For one column of the lower triangle, from its diagonal down: subtracts v wᵀ + w vᵀ, and adds the
// column's share of A u to p. One sweep over the matrix does the work of two.
void update_and_multiply(double* a, const double* v, const double* w, const double* u, double* p,
                         Index count) {
  using namespace simd;
  a[0] -= 2 * v[0] * w[0];
  const Pack minus_v = splat(-v[0]), minus_w = splat(-w[0]), own_u = splat(u[0]);
  Pack dots[2] = {zero(), zero()};
  Index i = 1;
  while (i + 2 * kWidth <= count) {
    for (Pack& dot : dots) {
      const Pack entry = fma(load(v + i), minus_w, fma(load(w + i), minus_v, load(a + i)));
      store(a + i, entry);
      store(p + i, fma(entry, own_u, load(p + i)));
      dot = fma(entry, load(u + i), dot);
      i += kWidth;
    }
  }
  double total = a[0] * u[0] + sum(add(dots[0], dots[1]));
  for (; i < count; ++i) {
    a[i] -= v[i] * w[0] + w[i] * v[0];
    p[i] += a[i] * u[0];
    total += a[i] * u[i];
  }
  p[0] += total;
}

}  // namespace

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
  Vector main(size), off = Vector::Zero(size), v = off, w = off, u = off, p = off;
  for (Index j = 0; j < size; ++j) {
    if (j % 16 == 15) poll_interrupt();
    const Index rest = size - j - 1;
    gram.col(j).tail(rest + 1) -= v.tail(rest + 1) * w[j] + w.tail(rest + 1) * v[j];
    main[j] = gram(j, j);
    if (rest == 0) break;
    u.tail(rest) = gram.col(j).tail(rest);
    off[j] = make_reflection(u.tail(rest));
    reflect_columns(u.tail(rest), right_.bottomRows(rest));
    p.setZero();
    for (Index c = j + 1; c < size; ++c) {
      update_and_multiply(&gram(c, c), &v[c], &w[c], &u[c], &p[c], size - c);
    }
    v.tail(rest) = u.tail(rest);
    w.tail(rest) = 2 * (p.tail(rest) - p.tail(rest).dot(u.tail(rest)) * u.tail(rest));
  }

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

void RidgeCurve::reduce_rows(Matrix rows) {
  const Index size = rows.cols();
  for (Index j = 0; j < size; ++j) {
    poll_interrupt();
    const Index height = rows.rows() - j, rest = size - j - 1;
    Vector v = rows.col(j).tail(height);
    diagonal_[j] = make_reflection(v);
    reflect_columns(v, rows.bottomRightCorner(height, rest));
    reflect_columns(v, right_.bottomRows(height));
    if (rest == 0) break;
    v = rows.row(j).tail(rest);
    above_[j] = make_reflection(v);
    auto below = rows.bottomRightCorner(height - 1, rest);
    const Vector along = 2 * (below * v);
    below.noalias() -= along * v.transpose();
  }
  unexplained_ = right_.bottomRows(rows.rows() - size).colwise().squaredNorm();
}

RidgeCurve::Point RidgeCurve::at(double a, Index target) const {
  // Rotations fold √a I into B, leaving another bidiagonal R. The objective is a sum of squares.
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
    if (growth > 1e200 || j == size - 1) point.log_det += std::log(std::exchange(growth, 1));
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
