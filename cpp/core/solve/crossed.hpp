// The solver for terms by level: absorbed factors, crossed group effects and large categoricals.
//
// With Z the indicators of all the levels, the effects have the precision H = ZᵀΩZ + R. The ridge R
// is zero for an absorbed factor, and is σ² over the variance of a group term. Eliminating the
// first factor leaves the matrix S of cross_table.hpp, which conjugate gradients solve.
#pragma once

#include <memory>
#include <optional>

#include "core/solve/level_equations.hpp"

namespace bayeslin {

// The lengths of the steps of conjugate gradients, from which Lanczos's matrix follows.
struct CrossedSteps {
  Vector first_squares;                // of each residual, under the preconditioner
  std::vector<Vector> lengths, keeps;  // for each round. A length is zero once its row is done
};

class LevelFactor;

// The preconditioner is the diagonal of S at first. Forming S, and then factoring it, each wait
// until the steps so far have cost as much. So neither can slow a solve by more than a small
// multiple.
class CrossedSolver {
 public:
  explicit CrossedSolver(const LevelEquations& equations);
  ~CrossedSolver();

  const Vector& bare_diagonal() const { return bare_diagonal_; }  // of S, less its places' ridges
  const Vector& inverse_diagonal() const { return inverse_diagonal_; }
  std::optional<double> factored_log_det() const;  // ln |S|, once it has been factored

  // Returns, for each row, the norm that `tolerances` bound: that of the levels' mean residuals.
  Vector norms(const Matrix& residual) const;

  // Both matrices have a column for each place. Adds S⁻¹ residual to `effects`, until row j of the
  // residual has a norm below tolerances[j]. Returns whether all the rows are done.
  bool solve(Matrix& residual, const Vector& tolerances, Matrix& effects,
             CrossedSteps* steps = nullptr);

 private:
  Matrix preconditioned(const Matrix& residual) const;
  bool improves(double rounds_left);

  const LevelEquations& equations_;
  Vector ridges_, bare_diagonal_, inverse_diagonal_, is_free_, inverse_weights_;
  double work_done_ = 0, work_to_form_;
  std::unique_ptr<LevelFactor> factor_;
  bool has_tried_ = false, is_factored_ = false;
};

}  // namespace bayeslin
