// The sums from which a column is tested for a trend in the size of the residuals.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

// With c = (x - centre) scale, these are weighted sums of c², |c|³, c⁴ and c⁶, and the sums of
// `excess` times c and c². The scale must keep every |c| within 1.
struct PowerSums {
  double second, third, fourth, sixth, linear, quadratic;
};

PowerSums power_sums(const double* x, double centre, double scale, const double* weights,
                     const double* excess, Index count);

}  // namespace bayeslin
