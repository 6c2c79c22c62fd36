// Regression with Student-t noise of scale σ and ν degrees of freedom.
//
// A t is a Gaussian whose precision is drawn from a gamma, and given a row's residual σz that has
// the mean w = (ν + 1) / (ν + z²). EM refits with those weights, and between fits σ and ν go to the
// peak of the likelihood itself (Liu and Rubin's ECME, 1995). A row of a t tells (ν + 1) / (ν + 3)
// as much as a Gaussian's (Lange, Little and Taylor, 1989). So the weights carry that factor, and
// the weighted posterior is then the t's own to second order, and learns its prior as any does.
#pragma once

#include "core/inference/noise.hpp"

namespace bayeslin {

// Of one pass: the weighted moments, and the weight and the sum of z² in narrow ranges of z².
struct StudentSums {
  Moments moments;
  Vector counts, squares;
  double log_scales = 0;  // the known ones

  void operator+=(const StudentSums& other);

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("moments", moments);
    field("counts", counts);
    field("squares", squares);
    field("log_scales", log_scales);
  }
};

class StudentFit {
 public:
  static constexpr double kFewestDof = 1, kMostDof = 1000;

  // From the Gaussian fit. If its noise was stated, that is σ².
  explicit StudentFit(const Posterior& gaussian);

  double variance() const { return square(noise_.scale); }
  StudentSums sums(const Data& data, bool precise) const;

  // Given the posterior of `total` at a noise of variance(), returns the step's length in standard
  // errors.
  double step(const StudentSums& total, const Posterior& posterior);

  // Whether so many rows are fitted exactly that the likelihood has no peak in σ.
  bool has_collapsed() const { return has_collapsed_; }

  // As they were at the start of the last step.
  std::pair<Posterior, Noise> result() const { return result_; }

  // The state is for a process that only takes `sums`, so the last result is no part of it.
  StudentFit() = default;
  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("mean", fit_.mean);
    field("coef", fit_.coef);
    field("level", fit_.level);
    field("noise", noise_);
  }

 private:
  LinearFunction fit_;
  Noise noise_;
  bool learns_scale_ = false, has_collapsed_ = false;
  double gaussian_scale_ = 1;
  std::pair<Posterior, Noise> result_;
};

}  // namespace bayeslin
