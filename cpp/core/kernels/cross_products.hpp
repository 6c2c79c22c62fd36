// Register-tiled inner products between the columns of blocks.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// out += aᵀb. `out` is column-major, and has a.columns() rounded up to four rows. When a and b are
// one block, only the upper triangle is sure to be written.
void add_cross_products(const Block& a, const Block& b, double* out, Index out_stride,
                        Upcoming upcoming = {});

// The upper triangle of out grows by aᵀ diag(weights) a, for a block of up to kWeightedColumns. For
// so few, that is quicker than scaling the rows by roots. `weights` is padded to the end of a cache
// line.
inline constexpr Index kWeightedColumns = 12;
void add_weighted_cross_products(const Block& a, const double* weights, double* out,
                                 Index out_stride, Upcoming upcoming);

}  // namespace bayeslin
