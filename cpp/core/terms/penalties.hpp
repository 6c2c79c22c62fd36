// Every prior on the coefficients, as penalty rows that any solver can add to the data.
//
// A row is a linear function of the parameters, which the prior says is near zero. Its strength is
// its prior precision times σ², so it enters the fit like a data row of that weight. The rows are,
// in order: one for each of `features`, those of `root`, and one for the intercept's prior.
//
// A row's strength is a sum of learned multiples of its entries in `learned`, plus σ² times its
// entry in `stated`. So penalties may overlap, and a stated prior moves with a learned noise.
#pragma once

#include "core/terms/priors.hpp"

namespace bayeslin {

struct Penalties {
  Indices features;
  Matrix root;       // of a stated precision that is not diagonal
  Vector intercept;  // as in Priors
  Vector mean;       // of the features' prior

  Matrix learned;  // a column for each penalty, at the strength that a search starts from
  Vector stated;

  // For each learned penalty, the multiples of its start beyond which the fit no longer changes.
  Vector least, most;

  // The shared penalty is the last, if there is one. See shrinkage.hpp for its limits.
  struct Shared {
    double start = 0;  // on columns of unit norm. It is zero if there is no such penalty
    double allowance = kInfinity;
    double least = 0;                // that the allowance may ask for
    bool has_several_peaks = false;  // its features are nearly dependent
  };
  Shared shared;

  // The sizes of the columns come from `system`, whose matrices are not read.
  static Penalties of(const Priors& priors, const System& system);

  Index rows() const { return stated.size(); }
  bool has_intercept_row() const { return intercept.size() > 0; }
  bool moves_with_noise() const { return stated.any(); }

  // The penalty on the features at these strengths of the rows. Its noise is 1.
  Prior prior(const Vector& strengths) const;

  // The rows at a strength of 1, with a column for each of [1, X, y]. They are not centred.
  Matrix as_data() const;
};

// How many coefficients a shared penalty covers, if it has these features. The levels of a
// categorical count as one fewer than they are.
double shared_coefficients(const Indices& features, const Priors& priors, const System& system);

// The least and the largest penalty of a categorical that has a variance of its own.
std::pair<double, double> level_penalty_range(const Priors& priors, const System& system,
                                              LevelRange levels);
// The same from the weights of the levels that have any, and the weight and the count of all the
// rows.
std::pair<double, double> level_penalty_range(std::vector<double> weights, double weight,
                                              double count);

// Returns the number of rows that the limits of shrinkage.hpp count.
double observations(const Priors& priors, const System& system);

}  // namespace bayeslin
