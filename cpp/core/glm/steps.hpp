// What the loop over a family's rounds needs of the Gaussian fits that they make.
#pragma once

#include "core/glm/working.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin::glm {

// Returns the point at this share of the way to the fit from the first column of `from`, and that
// column beside it. With no `from`, it is the fit alone.
LinearFunction stepped(const LinearFunction* from, const Posterior& fit, double share);

// Returns the distance of the fit from the first column of `from`, in its standard errors.
double step_length(const LinearFunction& from, const Posterior& fit);

// Returns the largest change between two rounds in the logarithm of a feature's weighted squares.
double weight_change(const Moments& before, const Moments& after);

// Returns the last fit of the working rows as the family's own. `dof` is infinite unless the
// dispersion was learned.
Posterior finished_fit(Posterior fit, double dispersion, double dof, double log_evidence);

// Returns the logarithm of the evidence less that of the likelihood, by Laplace's method.
double occam_factor(const Posterior& fit);

// Returns the working moments of another point, whose weights are taken to be the same. `gradient`
// is a column of losses_and_gradients about the moments' mean, and `level` is η there.
Moments moments_at(Moments moments, double level, const Vector& coef, const Vector& gradient);

}  // namespace bayeslin::glm
