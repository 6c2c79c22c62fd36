// What a family is: the likelihood of a row's y, as a function of its linear predictor η.
//
// A binomial y is the share of the row's trials that succeed, and every term is that of one trial.
// The terms are those of a dispersion of 1. To add a family, write one file that derives from
// Likelihood, and name it in `make_likelihood`.
#pragma once

#include <memory>
#include <string>

#include "core/base/types.hpp"

namespace bayeslin::glm {

enum class Link { identity, logit, probit, cloglog, log, inverse };

// The terms of a few rows.
struct alignas(64) Terms {
  static constexpr Index kRows = 256;

  double loss[kRows];      // -2 ln L, less a function of y alone
  double score[kRows];     // the derivative of ln L in η
  double weight[kRows];    // minus its second derivative
  double slope[kRows];     // the derivative of that weight
  double expected[kRows];  // the weight's mean over y, which is Fisher's information
};

// The derivatives of a row's terms in the family's shape, if it has one that every pass learns.
struct ShapeTerms {
  double score = 0, curvature = 0;     // the first derivative of ln L, and minus the second
  double of_score = 0, of_weight = 0;  // of those in Terms
};

class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // Returns what y must be, such as "at least 0", or null if this y is.
  virtual const char* requirement(double y) const = 0;

  // Returns the η from which a fit starts. `mean` is that of all the rows.
  virtual double start(double y, double mean) const = 0;

  virtual void terms(const double* eta, const double* y, Index count, Terms& out) const = 0;

  // These are for the η that fits a row exactly. The second is of all its trials.
  virtual double least_loss(double /*y*/) const { return 0; }
  virtual double best_log_likelihood(double y, double trials) const = 0;

  virtual bool has_shape() const { return false; }
  virtual ShapeTerms shape_terms(double /*eta*/, double /*y*/) const { return {}; }
};

struct Family {
  std::string name;
  Link link = Link::identity;
  double shape = 0;       // θ of a negative binomial, or the power of a Tweedie
  double dispersion = 1;  // φ
};

std::shared_ptr<const Likelihood> make_likelihood(const Family& family);

std::shared_ptr<const Likelihood> binomial(const Family& family);
std::shared_ptr<const Likelihood> gamma(const Family& family);
std::shared_ptr<const Likelihood> negative_binomial(const Family& family);
std::shared_ptr<const Likelihood> poisson(const Family& family);
std::shared_ptr<const Likelihood> tweedie(const Family& family);

// Returns the start of a family with a log link, whose y may be zero. Rare events start from their
// mean, because Newton's steps come down by only a factor of e each.
inline double start_of_counts(double y, double mean) {
  return std::log(mean < 0.5 ? mean : y + 0.1);
}

}  // namespace bayeslin::glm
