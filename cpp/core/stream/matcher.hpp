// A stream's family: it turns each row into the Gaussian row that teaches the same.
//
// A row's likelihood depends only on its η, which the stream believes to be N(m, v). The product of
// the two has some mean and variance, and exactly one Gaussian observation of η leads to the same
// ones. An engine learns that observation as it does any row, so every kind of forgetting serves
// every family. This is assumed-density filtering (Opper, "A Bayesian approach to on-line
// learning", 1998).
//
// A dispersion scales every variance, as the noise does in a Gaussian stream. It is a running mean
// of the squares of Pearson's residuals. It is 1 for a binomial, and for counts until they clearly
// vary more than Poisson's.
#pragma once

#include "core/glm/likelihood.hpp"
#include "core/stream/options.hpp"
#include "core/stream/rows.hpp"

namespace bayeslin {

class Matcher {
 public:
  // An observation of η. Its precision is times the dispersion, as an engine holds precisions.
  struct Site {
    double value, precision;
  };

  explicit Matcher(const StreamOptions& options);
  // For a stream that carries on from a fit of so many rows.
  void start_from(double dispersion, double count);

  // Refuses a y that is outside the family's range. A negative `row` is left out of the error.
  void require_target(double y, double weight, Index row) const;

  // `forecast` is that of the row's η, from an engine that has `count` rows in effect.
  Site match(const Forecast& forecast, double y, double weight, double count);

  double dispersion() const;
  // Returns the mean and the std of y, or without the noise, of its mean.
  std::pair<double, double> response(double eta, double variance, double dispersion,
                                     bool include_noise) const;

  void restore() const;
  template <class Archive>
  void fields(Archive& field) {
    field("seen", seen_);
    field("mean_square", mean_square_);
    field("scatter", scatter_);
    field("exposure", exposure_, 1.0);
  }

 private:
  struct Belief {
    double mean, variance;
  };
  // These give the belief about η after the row, whose likelihood has the power `amount`.
  Belief integrated(Belief before, double y, double amount) const;
  Belief at_mode(Belief before, double y, double amount) const;
  Site of_logarithm(double y, double weight) const;
  double longest_fall(Belief before, double y, double weight) const;
  void learn_dispersion(double square, double variance, double weight, double count);

  StreamFamily family_;
  glm::Link link_;
  bool has_intercept_, forgets_;
  std::shared_ptr<const glm::Likelihood> likelihood_;
  double seen_ = 0, mean_square_ = 1, scatter_ = 2;  // the last is the variance of one square
  double exposure_ = 1;                              // the mean weight of the recent counts
};

}  // namespace bayeslin
