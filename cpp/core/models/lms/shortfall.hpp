// Noticing that LMS, at its default rate, has stopped far short of least squares.
//
// The error along a direction of curvature λ decays as exp(-λ η Σω). A coefficient moves with the
// intercept that offsets it, so its λ is var(x) / (1 + mean(x)²). If some are slow, one exact step
// down their gradient, with the columns standardised, shows how much more of y they would explain.
// Least squares would explain at least that much. Only a sample of the rows is read.
#pragma once

#include "core/models/lms/lms.hpp"

namespace bayeslin {

inline constexpr Index kLmsSample = 2048;  // rows, at most

// Returns the feature that converged too slowly, or the number of features if it was the intercept,
// or nothing if little is lost. `data` is the `all_rows` rows that were trained on, or an even
// sample of them.
std::optional<Index> find_shortfall(const Lms& state, const Data& data, Index all_rows,
                                    const LmsOptions& options, const Standardiser& standard);

}  // namespace bayeslin
