// A family with one varying intercept, whose rows are sorted by group.
//
// Each group's effect u is integrated out where its rows are in cache: by Laplace's method, or by
// Gauss's rule about its mode. The gradient of the likelihood then needs only each row's mean
// score, and each group's mean and variance of u. So the working rows are chosen to give a Gaussian
// model just those, and where its solver stays put, the integrated likelihood is at its peak.
//
// Laplace's gradient has the same form. With D the precision of u at its mode, and d = Σ slope /
// 2D², the mean is the mode less d, and the variance is 1 / D - d².
#pragma once

#include "core/glm/special.hpp"
#include "core/glm/working.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin::glm {

class GroupIntegrals {
 public:
  // The outcome is borrowed. Group g has the rows from starts[g] up to starts[g + 1].
  GroupIntegrals(const Family& family, Outcome outcome, Indices starts, bool uses_quadrature);

  struct Matched {
    Matrix columns;                // as those of a Round
    Vector scores;                 // each row's mean score, times its amount
    Vector skews;                  // each group's d, or zero under quadrature
    double squares = 0;            // the sum of the means of u²
    double loss = 0, pearson = 0;  // at the modes
    // What the integrals add to the loss, beyond what they add for the working rows.
    double excess = 0;
  };

  // The function gives the part of η that is not the groups'. The modes are kept for the next call.
  Matched match(const LinearFunction& function, double variance);

  // Returns the fit with the covariance that the curvature of the integrated likelihood gives,
  // over the coefficients and the groups' variance together.
  Posterior with_full_covariance(const Posterior& fit, double variance);

 private:
  class Task;
  Matched match(const Vector& fixed, double variance);

  std::shared_ptr<const Likelihood> likelihood_;
  Outcome outcome_;
  Indices starts_, task_starts_;  // the latter has the first group of each task
  NormalRule rule_;               // empty for Laplace's method
  Vector y_, offsets_, amounts_, frequencies_, modes_;
};

}  // namespace bayeslin::glm
