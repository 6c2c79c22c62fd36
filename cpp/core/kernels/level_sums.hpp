// Adding rows to the totals of their levels.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// Column levels[i] of `sums` grows by weights[i] times column i of `values`, for i below `count`.
void add_by_level(const Block& values, Index count, const double* weights, const Index* levels,
                  Block& sums);

}  // namespace bayeslin
