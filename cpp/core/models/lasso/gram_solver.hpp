// Coordinate descent on the Gram matrix of a working set, finished by Newton steps.
#pragma once

#include "core/models/lasso/penalty.hpp"

namespace bayeslin {

// A sweep of coordinate descent finds which coefficients leave zero, and their signs. Given those
// the problem is quadratic, and one solve with a Cholesky factor of the active set replaces the
// thousands of sweeps that correlated features would need. The factor is updated, not rebuilt, as
// features come and go along a path.
class GramSolver {
 public:
  // Improves w until no coefficient wants to move, or `rounds` are spent. Returns the rounds used.
  // Between calls the working set may grow, and slots whose w is zero may change features.
  Index solve(const MatrixView& gram, const VectorView& cross, const Penalty& penalty, Vector& w,
              Index rounds);

 private:
  struct Problem;

  void factor(Problem& problem);
  double append(const Problem& problem, Index slot);  // returns its pivot
  void remove(Index position);
  bool sweep(Problem& problem);
  void newton(Problem& problem);
  void refresh_gradient(Problem& problem) const;
  void forward(Vector& v) const;
  void backward(Vector& v) const;

  Indices active_;
  Matrix lower_;  // L Lᵀ = the active block of gram + diag(l2), with room to grow
  Vector factored_l2_;
};

}  // namespace bayeslin
