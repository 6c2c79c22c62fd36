// Learns all the variances of a design together, by searching the criterion of
// evidence/criterion.hpp.
#pragma once

#include "core/groups/solver.hpp"
#include "core/groups/variance_errors.hpp"

namespace bayeslin::hierarchical {

struct Learned {
  evidence::Minimum minimum;  // its shapes start with those of the design's blocks
  Vector strengths;           // of the penalty rows
  Estimates estimates;
  double value = kInfinity;  // the criterion, in the design's units
  double dof = 0;            // its ν
  double noise = 0;          // σ², in the data's units
  double held = 0;           // how many coefficients the penalties decide: tr M
  double rounding = 0;       // about the most that rounding moves the value, with several factors
  VarianceErrors errors;
  Vector skews;  // the effects of the shift
};

// Under Laplace's method, the working rows' target has been lowered by a shift. That gives β its
// true gradient, and the variances theirs once the shift's own Q, with no fixed effects, is taken
// off. The effects then fall short of their modes by those of the shift. `of_shift` is its design.
Learned learn(const WhitenedDesign& design, Index most_steps, const std::vector<Matrix>& roots = {},
              const WhitenedDesign* of_shift = nullptr);

}  // namespace bayeslin::hierarchical
