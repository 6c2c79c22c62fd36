// Householder reflections, one at a time and in runs.
#pragma once

#include "types.hpp"

namespace bayeslin {

// Turns v into a vector of unit length, or zero, whose reflection I - 2vvᵀ sends the old v to
// (result, 0, ..., 0). Entries should be of the order of 1 at most.
inline double make_reflection(Eigen::Ref<Vector> v) {
  const double length = v.norm();
  if (length < 1e-140) {
    v.setZero();
    return 0;
  }
  const double result = v[0] > 0 ? -length : length;
  v[0] -= result;
  v *= 1 / std::sqrt(2 * length * std::abs(v[0]));
  return result;
}

template <class Unit, class Columns>
void reflect_columns(const Unit& v, Columns&& columns) {
  for (Index j = 0; j < columns.cols(); ++j) columns.col(j) -= (2 * v.dot(columns.col(j))) * v;
}

// A run of reflections as one, Q = I - V T Vᵀ.
struct Reflections {
  Matrix v, t;

  void apply(MatrixSpan target, bool transposed) const;
};

// Replaces `panel`, which is no wider than it is tall, by the upper-triangular Qᵀ panel.
Reflections triangularise(MatrixSpan panel);

}  // namespace bayeslin
