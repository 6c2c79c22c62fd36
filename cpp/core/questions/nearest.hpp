// The nearest point that satisfies some linear inequalities.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// Finds the shortest step u for which slack + normals · u ≥ 0.
//
// The step is normalsᵀ f, for the forces f ≥ 0 that minimise fᵀGf / 2 + slackᵀf, where G is the
// Gram matrix of the normals. Bounds become active one at a time, the most violated first (Lawson
// and Hanson, Solving Least Squares Problems, chapter 23).
class Nearest {
 public:
  explicit Nearest(const Matrix& normals);

  Vector forces(const Vector& slack) const;

 private:
  Vector lengths_;  // of the normals
  Matrix cosines_;  // between them
};

}  // namespace bayeslin
