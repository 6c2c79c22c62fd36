// The sums over rows from which effects and marginal means are made.
//
// The gradient of an average forecast is a weighted sum of the rows, whose weights are the
// derivatives of the link.
#pragma once

#include "core/moments/grouped.hpp"

namespace bayeslin {

// Returns Σ weights(i, k) [1, xᵢ] over the rows of each segment. The sum for segment s and weights
// k is column s · weights.cols() + k. If `weights` has no rows, it stands for ones. If `segments`
// is null, all the rows are in the first.
Matrix weighted_sums(const Rows& rows, const MatrixView& weights, const Code* segments,
                     Index n_segments);

}  // namespace bayeslin
