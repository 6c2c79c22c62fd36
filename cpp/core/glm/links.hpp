// Between a row's linear predictor η and the mean of its y.
#pragma once

#include "core/glm/likelihood.hpp"

namespace bayeslin::glm {

// Whether its means are chances.
inline bool is_bounded(Link link) {
  return link == Link::logit || link == Link::probit || link == Link::cloglog;
}

double link_of(Link link, double mean);

// Returns the mean, and its derivative in η.
std::pair<double, double> mean_and_slope(Link link, double eta);

// An inverse link has no mean for an η that is not positive. That is NaN.
Vector means_of(Link link, const VectorView& eta);

// Returns three columns: the means of μ and of its first two derivatives, for a Gaussian η with
// these means and variances. The variances may be empty, for zeros. An inverse link has no such
// mean, and takes the one at the centre.
Matrix averaged_means(Link link, const VectorView& eta, const VectorView& variances);

// Writes the first two of those at η + shift. A `shift` of one entry stands for every row.
void write_shifted_means(Link link, const VectorView& eta, const VectorView& shift,
                         const VectorView& variances, Eigen::Ref<Vector> means,
                         Eigen::Ref<Vector> slopes);

// Returns the deviation of μ for the same.
Vector mean_deviations(Link link, const VectorView& eta, const VectorView& variances);

}  // namespace bayeslin::glm
