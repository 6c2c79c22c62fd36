// How far rows lie from the data, in the metric of the posterior.
#pragma once

#include "core/kernels/projection.hpp"
#include "core/moments/centre.hpp"
#include "core/solve/precision.hpp"

namespace bayeslin {

// h(x) = base + (x - mean)ᵀA⁻¹(x - mean), infinite where a singular A cannot bound it.
class Leverage {
 public:
  Leverage(const Precision& precision, const Centre& mean, double base);

  double flops_per_row() const;

  // `block` holds rows less the mean's origin. `out` has room for its padded rows.
  void operator()(Block& block, double* out, Upcoming upcoming) const;

 private:
  const Precision& precision_;
  Vector offset_;
  double base_;
  Projection whiten_;
};

}  // namespace bayeslin
