// The posterior of one target. Immutable once made.
#pragma once

#include "core/posterior/predict.hpp"
#include "core/posterior/robust.hpp"
#include "core/solve/solve.hpp"

namespace bayeslin {

// The posterior is held in centred form: w ~ N(coef, noise A⁻¹), and independently of it the
// regression function at `mean` is N(level, noise / weight). The parameters [b, w] are derived only
// to be shown.
struct Posterior {
  bool has_intercept = false;
  double weight = 0;
  Centre mean;  // of the features; zero without an intercept
  double level = 0, intercept = 0;
  Vector coef;
  std::shared_ptr<const Precision> precision;
  Prior prior;  // the P in A. Its `noise` is this posterior's noise variance
  bool learns_noise = false;
  double dof = kInfinity;  // at zero or below, nothing is known about the noise
  double rss = 0, log_evidence = -kInfinity;
  Accuracy accuracy;
  // Features that were constant when the prior was learned. Their prior rests on their units alone.
  Indices constant;
  // If each feature's prior was learned on its own: 1 for the relevant ones, and 0 for the rest.
  Indices relevant;
  // The mean and the variance of b's prior, or empty for a flat one. It acts as one more row, at
  // x = 0 and of weight noise / variance, which `weight`, `mean`, `level` and the precision
  // include.
  Vector intercept_prior;
  Scaling scaling;  // of the rows alone
  // If this robust covariance is set, the covariance, stds, deviations, contrasts and draws all use
  // it.
  Sandwich sandwich;

  // Makes the posterior from one column of a solution. The prior mean's fit must have been
  // subtracted from the system.
  static Posterior from_solution(const System& system, Index target, const Solution& solution,
                                 Index column, Prior prior);

  // Sets the level from the mean of y, and the intercept from that.
  void pass_through(TwoDoubles y_mean);

  // Marks the noise as learned, with these degrees of freedom.
  void learn_noise_with(double spare_weight);
  // Marks the noise as learned and sets it to RSS / dof, given the effective number of
  // coefficients.
  void estimate_noise(const System& system, Index target, double effective);

  Index features() const { return coef.size(); }
  double noise_variance() const { return dof > 0 ? prior.noise : kInfinity; }
  double interval_dof() const { return sandwich ? sandwich.dof : dof; }
  double prior_weight() const {
    return intercept_prior.size() > 0 ? prior.noise / intercept_prior[1] : 0;
  }
  double row_weight() const {
    return scaling ? scaling.count : std::max(weight - prior_weight(), 0.0);
  }
  double base_leverage() const { return has_intercept ? 1 / weight : 0; }
  Vector prior_precision() const { return prior.diagonal / prior.noise; }  // its diagonal
  LinearFunction mean_function() const { return {mean, coef, Vector::Constant(1, level)}; }

  // A row's std is infinite if it moves a feature in `constant`, whose effect could have any size.
  void predict(const Rows& rows, Output means, Output stds, bool include_noise) const;
  void leverage(const Rows& rows, Output out) const;

  // Returns the features that were constant in fitting, but have another value in these rows.
  Indices moved_constants(const Rows& rows) const;

  // Returns whether some row may lie outside the span of the fit's rows. It is far quicker than the
  // leverages, which are infinite for just those rows.
  bool may_leave_span(const Rows& rows) const;

  // These describe the parameters, which are [b, w], or w alone without an intercept.
  Vector parameter_mean() const;
  Vector parameter_deviations() const;
  Matrix covariance() const;
  Matrix parameter_precision() const;
  // Returns the estimate and the deviation of cᵀ[b, w], as two columns, for each row c of
  // `combinations`.
  Matrix contrasts(const MatrixView& combinations) const;
  // Returns T, where TTᵀ is the covariance of those sums. It holds for the ones whose deviations
  // are finite.
  Matrix contrast_root(const MatrixView& combinations) const;
  // Returns the same for [level, w], in units of σ, and laid out like a sandwich's root.
  Matrix centred_root() const;
  double entropy() const;
  double kl_divergence(const Posterior& other) const;

  // Returns a draw for each column of standard normals. `chi_squares` has dof degrees of freedom,
  // and is empty if the noise is known.
  Matrix sample(const Matrix& normals, const Vector& chi_squares) const;

  // Refuses to give `what` if the posterior is improper, and says why it is.
  void require_proper(const char* what) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("has_intercept", has_intercept);
    field("weight", weight);
    field("mean", mean);
    field("level", level);
    field("intercept", intercept);
    field("coef", coef);
    field("precision", precision);
    field("prior", prior);
    field("learns_noise", learns_noise);
    field("dof", dof);
    field("rss", rss);
    field("log_evidence", log_evidence);
    field("accuracy", accuracy);
    field("relevant", relevant, Indices());
    field("constant", constant, Indices());
    field("intercept_prior", intercept_prior, Vector());
    field("scaling", scaling, Scaling());
    field("sandwich", sandwich, Sandwich());
  }

 private:
  bool is_proper() const;
  double leverage_at(const Vector& centred) const;
};

// Returns the log of the Student-t density at zero.
double log_t_constant(double dof);

// Returns the log density of each y, under a Student-t with the matching mean and scale.
Vector log_densities(const Vector& y, const Vector& means, const Vector& stds, double dof);

// Returns the mean functions of posteriors fitted to the same rows, side by side.
LinearFunction joint_mean_function(const std::vector<const Posterior*>& posteriors);

}  // namespace bayeslin
