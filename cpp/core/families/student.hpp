// Regression with Student-t noise of scale σ and ν degrees of freedom.
//
// A t is a Gaussian whose precision is drawn from a gamma, and given a row's residual σz that has
// the mean w = (ν + 1) / (ν + z²). EM refits with those weights, and between fits σ and ν go to the
// peak of the likelihood itself (Liu and Rubin's ECME, 1995). A row of a t tells (ν + 1) / (ν + 3)
// as much as a Gaussian's (Lange, Little and Taylor, 1989). So the weights carry that factor, and
// the weighted posterior is then the t's own to second order, and learns its prior as any does.
#pragma once

#include "core/families/noise.hpp"

namespace bayeslin {

// What one pass finds of the residuals σz. Those of two sets of rows add.
struct StudentSums {
  Vector counts, squares;  // the weight and the sum of z², in narrow ranges of z²
  double weight = 0, y_mean = 0, y_squares = 0;  // under the working weights
  double moved = 0;  // the weighted squares of the fitted values' last change, if those were given

  void operator+=(const StudentSums& other);

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("counts", counts);
    field("squares", squares);
    field("weight", weight);
    field("y_mean", y_mean);
    field("y_squares", y_squares);
    field("moved", moved);
  }
};

class StudentFamily {
 public:
  static constexpr double kFewestDof = 1, kMostDof = 1000;

  // From the Gaussian fit. If its noise was stated, that is σ².
  explicit StudentFamily(const Posterior& gaussian);

  double variance() const { return square(noise_.scale); }

  // The rows under their working weights, given their fitted values now and one round ago.
  std::pair<Data, StudentSums> working(const Data& data, const VectorView& fitted,
                                       const VectorView& before) const;

  // For a model that is only a dense block: the moments of those rows, in one pass through the
  // cache. The family keeps the line itself, because it can then step further than a fit does.
  std::pair<Moments, StudentSums> working_moments(const Data& data, bool precise) const;

  // Takes the fit of the working rows at a noise of variance(), which has `spent` effective
  // parameters. Returns the step's length in standard errors.
  double step(const StudentSums& total, const Posterior& posterior, double spent, bool keeps_line);

  // Whether so many rows are fitted exactly that the likelihood has no peak in σ.
  bool has_collapsed() const { return has_collapsed_; }

  // The noise at the start of the last step, and that step's posterior as a t's own.
  const Noise& noise() const { return last_noise_; }
  Posterior finished(Posterior posterior) const;

  // What the t's likelihood adds to the log evidence of the last step's Gaussian fit.
  double evidence_change() const { return evidence_change_; }

  // The state is for a process that only weighs rows, so the last step is no part of it.
  StudentFamily() = default;
  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("mean", line_.mean);
    field("coef", line_.coef);
    field("level", line_.level);
    field("noise", noise_);
  }

 private:
  double move_line(const StudentSums& total, const Posterior& posterior, double spent,
                   bool takes_strides);

  LinearFunction line_;
  Noise noise_, last_noise_;
  bool learns_scale_ = false, has_collapsed_ = false;
  double gaussian_scale_ = 1, spare_ = 0, evidence_change_ = 0;
};

}  // namespace bayeslin
