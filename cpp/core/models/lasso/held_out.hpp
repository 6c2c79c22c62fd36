// The errors of a path on a fold that it was not fitted to.
#pragma once

#include "core/data/rows.hpp"
#include "core/models/lasso/path.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

// Returns the weighted mean squared error of each fit on held-out rows.
Vector held_out_errors(const LassoPath& path, Index target, const Moments& moments);
Vector held_out_errors(const LassoPath& path, Index target, const Data& data);

}  // namespace bayeslin
