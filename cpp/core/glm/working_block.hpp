// The loops of working.hpp over one block of rows.
#pragma once

#include "core/glm/outcome.hpp"

namespace bayeslin::glm {

// A pass also looks back on the step that led to its η. Δ is a row's move in that step.
struct WorkingSums {
  enum {
    kLoss,
    kPearson,
    kSurprise,  // how far the loss is above what the quadratic before the step foresaw
    kStep,      // Σ weight Δ²
    kShapeScore,
    kShapeCurvature,
    kShapeSquares,  // of the rows' scores
    kLargestMove,   // the largest |Δ|. It is the only one that does not add
    kSize
  };
  Vector values = Vector::Zero(kSize);

  void operator+=(const WorkingSums& other) {
    const double largest = std::max(values[kLargestMove], other.values[kLargestMove]);
    values += other.values;
    values[kLargestMove] = largest;
  }
};

// Writes the working targets, and the weights times the rows' amounts. Adds the loss and Pearson's
// sum. A row that the fit all but rules out is given more weight,
// which keeps its target within reach and leaves the answer as it is.
void weigh_block(const OutcomeBlock& rows, const double* eta, const Terms& terms,
                 bool uses_expected, double* targets, double* weights, WorkingSums& sums);

// Adds the sums that look back on a step.
void add_step_sums(const OutcomeBlock& rows, const double* eta, const double* before,
                   const Terms& terms, const Terms& earlier, WorkingSums& sums);

}  // namespace bayeslin::glm
