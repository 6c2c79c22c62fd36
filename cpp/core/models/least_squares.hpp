// Least squares: the posterior under a flat prior, refined against the rows when they can be read.
#pragma once

#include "core/inference/absorbed.hpp"
#include "core/inference/refinement.hpp"

namespace bayeslin {

class LeastSquaresFit {
 public:
  // One entry for each target whose refinement is not done.
  using Sums = std::vector<ResidualSums>;

  LeastSquaresFit(const Moments& moments, bool fit_intercept);

  // Returns whether plain moments were too inaccurate for the standard errors.
  bool wants_precise() const { return wants_precise_; }

  // Returns whether a pass over the rows would gain digits, or cost next to nothing. For a pass,
  // add up `sums` over the rows behind the moments, and give the total to `correct`.
  bool wants_pass() const;
  Sums sums(const Data& data) const;
  void correct(const Sums& total);

  // Returns a posterior for each target. They share one precision.
  std::vector<Posterior> posteriors() const;

 private:
  System system_;  // without its matrices
  std::vector<Posterior> unrefined_;
  std::vector<std::optional<Refinement>> refinements_;
  bool wants_precise_;
};

// Returns the log-likelihood at the maximum-likelihood noise variance, RSS / n.
double log_likelihood(const Posterior& posterior);

// Compares the fit with the mean of y alone. If there is no intercept, and no features add up to
// one, it compares the fit with zero instead.
struct Goodness {
  double r_squared, adjusted_r_squared, within_r_squared, aic, bic, f_statistic, f_dof;
};
std::vector<Goodness> goodness_of_fit(const Moments& moments,
                                      const std::vector<const Posterior*>& posteriors);

// Returns the goodness of fit with absorbed factors, whose effects count in R² and in the
// information criteria, but not in F.
std::vector<Goodness> goodness_within(const Absorbed& absorbed, const Moments& within,
                                      const std::vector<const Posterior*>& posteriors);

// Returns whether a fit that is not refined needs precise moments for its standard errors.
bool wants_precise_errors(const std::vector<Posterior>& posteriors);

}  // namespace bayeslin
