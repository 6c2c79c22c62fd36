// A sparse factor of the matrix S of cross_table.hpp, for levels that few rows link.
//
// Conjugate gradients crawl where the graph of the levels is thin, as along a chain. There a
// Cholesky factor in minimum-degree order has little fill, and as a preconditioner it leaves a few
// steps. Without ridges S is singular, so a trace of the levels' weights is added to its
// diagonal.
#pragma once

#include <memory>

#include "core/solve/level_equations.hpp"

namespace bayeslin {

class LevelFactor {
 public:
  // Returns about how many multiplications it takes to form S.
  static double work_to_form(const CrossTable& table);

  // Forms S and counts its fill. It stops early if the factor would take too much time or memory.
  explicit LevelFactor(const LevelEquations& equations);
  ~LevelFactor();

  double work_to_factor() const { return work_; }  // infinite if it has stopped early
  bool factor();                                   // false if rounding has spoilt it
  double log_det() const;

  // Applies the inverse to each row of `right`, which has a column for each place.
  Matrix solve(const Matrix& right) const;

 private:
  struct Parts;  // this keeps Eigen's sparse templates out of other files
  std::unique_ptr<Parts> parts_;
  double work_ = kInfinity;
};

}  // namespace bayeslin
