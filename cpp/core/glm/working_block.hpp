// The loops of working.hpp over one block of rows.
#pragma once

#include "core/glm/working.hpp"

namespace bayeslin::glm {

// Writes the working targets, and the weights times the rows' amounts. Adds the loss and Pearson's
// sum. A row that the fit all but rules out is given more weight,
// which keeps its target within reach and leaves the answer as it is.
void weigh_block(const OutcomeBlock& rows, const double* eta, const Terms& terms,
                 bool uses_expected, double* targets, double* weights, WorkingSums& sums);

// Adds the sums that look back on a step.
void add_step_sums(const OutcomeBlock& rows, const double* eta, const double* before,
                   const Terms& terms, const Terms& earlier, WorkingSums& sums);

}  // namespace bayeslin::glm
