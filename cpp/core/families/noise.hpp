// Noise that is not one Gaussian for all rows: one whose scale varies with x, or a Student-t.
#pragma once

#include "core/inference/surface.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin {

// The noise at x is `scale` s(x) times a Student-t with `dof` degrees of freedom.
struct Noise {
  double scale = 1, dof = kInfinity;
  Surface log_shape = {};  // ln s(x). It has no function if s is 1

  // Learns s(x), with a mean square of 1, from the residuals of a posterior on a sample of its
  // rows. That was fitted under `before`. The scale is a stand-in until it is measured.
  static Noise varying(const Data& sample, const Posterior& posterior, const Noise& before);

  // Sets the scale from the posterior that was fitted with this s(x).
  Noise measured(const Data& sample, const Posterior& posterior) const;

  // The root mean square of how far the mean has moved between two fits, over the second's noise.
  double move(const Data& sample, const Posterior& before, const Posterior& after) const;

  Vector shape(const Rows& rows) const;  // s(x)
  Data scaled(const Data& data) const;   // by s(x)

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("scale", scale);
    field("dof", dof);
    field("log_shape", log_shape);
  }
};

}  // namespace bayeslin
