// Bayesian model averaging from moments. subsets.hpp states the model.
#pragma once

#include <cstdint>

#include "core/posterior/posterior.hpp"

namespace bayeslin {

struct AverageOptions {
  bool fit_intercept;
  Indices widths;                // the number of features in each term, in order
  std::vector<Indices> parents;  // of each term: the others that a subset must have to have it
  std::optional<double> g;       // the number of rows, if absent
  double prior_inclusion;
  std::optional<bool> enumerates;  // if absent: whenever that takes no more than seconds
  Index sweeps;                    // of each chain; zero for as many as are needed
  std::uint64_t seed;
};

struct ModelAverage {
  // The Student-t with the mean and the variance of the mixture over the subsets.
  Posterior posterior;
  Vector inclusion;         // of each term
  Matrix best;              // the likeliest subsets: a row of 0 and 1 for each
  Vector best_probability;  // falling
  double sampling_error;    // the largest standard error of an inclusion
  bool is_exact;
};

// Returns one average for each target.
std::vector<ModelAverage> average_models(const Moments& moments, const AverageOptions& options);

}  // namespace bayeslin
