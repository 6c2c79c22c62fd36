// Iterative refinement of a least-squares fit, with residuals in double-double.
//
// The error of w is exactly A⁻¹Xᵀ(y - Xw). Only that gradient needs twice the digits: a factor of A
// that is right to a relative δ then shrinks the error by δ with each pass over the rows (Björck,
// "Stability analysis of the method of seminormal equations for linear least squares problems",
// 1987).
#pragma once

#include "core/posterior/posterior.hpp"

namespace bayeslin {

// The sums that one pass collects from one target's residuals r. Sums over two sets of rows can be
// added.
struct ResidualSums {
  std::vector<TwoDoubles> gradient;  // [X, 1]ᵀ(ω r)
  double rss = 0;

  void operator+=(const ResidualSums& other);
};

// Takes a flat-prior posterior towards the exact solution for the rows as they are stored. Until it
// is done, the caller adds up `sums` over all the rows, and gives the total to `correct`.
class Refinement {
 public:
  Refinement(Posterior posterior, Index target);

  bool is_done() const { return is_done_; }
  ResidualSums sums(const Data& data) const;
  void correct(const ResidualSums& total);

  // Returns the posterior with refined coefficients, intercept and RSS, and the accuracy reached.
  // It is unchanged if the corrections did not shrink.
  Posterior result() const;

 private:
  ResidualSums sums_of_chunk(const Data& data) const;
  ResidualSums sums_of_sparse(const Sparse& x, Index first, const Data& data) const;
  Index column(Index i) const;  // the i-th that is kept
  TwoDoubles mean(Index j) const { return {posterior_.mean.origin[j], posterior_.mean.offset[j]}; }
  void move(const Vector& step);
  Vector kept_coef() const;

  Posterior posterior_;
  Index target_;
  Vector norms_;               // of the kept columns
  std::vector<TwoDoubles> w_;  // the intercept is last
  int rounds_ = 0;
  double rss_ = 0, first_size_ = 0, last_size_ = kInfinity;
  bool is_done_ = false, has_failed_ = false;
};

}  // namespace bayeslin
