// One round of Newton's method for a family, as rows that any Gaussian solver can take.
//
// Near η, a row's log-likelihood is that of a Gaussian with the working target η + score / weight,
// and the working weight as its precision (Nelder and Wedderburn, 1972).
//
// Beside group terms, Laplace's criterion also has ln |H|, where H is the precision of the effects.
// A row's η moves that by 2t, with t = ½ h slope, where h is the variance of the row's effects. So
// the target is lowered by t / weight, and that shift becomes one more column of X.
// groups/learn.hpp says what the solver does with it.
#pragma once

#include "core/glm/working_block.hpp"
#include "core/moments/moments.hpp"
#include "core/posterior/linear_function.hpp"

namespace bayeslin::glm {

// Each has an entry for each row, or is null. No offset is in them.
struct Predictors {
  const double* now = nullptr;  // without it, the rows are at their start
  const double* before = nullptr;
  const double* variances = nullptr;  // h
  const double* skews = nullptr;      // how far the groups' modes are above their shifted means
};

struct Round {
  Family family;
  double mean = 0;             // of y, for the start
  bool uses_expected = false;  // the weights are Fisher's

  // Returns a column for each of the targets, the weights times the frequencies, the frequencies,
  // and with `variances`, the shifts.
  Matrix columns(const Outcome& outcome, const Predictors& eta, WorkingSums& sums) const;

  // Returns the moments of the working rows, in one pass. The function has a column for η now and
  // perhaps one for before, or is null.
  Moments moments(const Outcome& outcome, const LinearFunction* function, bool precise,
                  WorkingSums& sums) const;
};

// Returns the rows `x` with these working columns. Their weights are precisions, so they count by
// their frequencies, and add nothing to the evidence.
Data working_data(const Rows& x, Matrix columns);

// For each column of the function, returns a column: the loss, and then the sum of the scores times
// [1, x - the function's mean].
Matrix losses_and_gradients(const Family& family, const Outcome& outcome,
                            const LinearFunction& function);

// Returns a column for each of the rows' losses, Pearson's residuals, and expected weights.
Matrix row_terms(const Family& family, const Outcome& outcome, const VectorView& eta);

}  // namespace bayeslin::glm
