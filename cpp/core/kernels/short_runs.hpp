// Means and cross-products of rows that are scattered in memory, and may be very few. Nothing is
// transposed.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// Writes to `offset` the weighted mean of the rows less `anchor`, and to `out` the rows less their
// mean, times the roots of their weights. The rows of `out` are padded with zeros to whole cache
// lines. `weights` may be null, and `total` is their sum. A constant column comes out exactly zero.
void centre_run(const double* const* rows, Index count, Index width, const double* anchor,
                const double* weights, double total, double* offset, double* out);

// packed += Σ z zᵀ over such padded rows. Entry (i, j), for i ≤ j, is packed[j (j + 1) / 2 + i].
void add_outer_products(const double* rows, Index count, Index width, double* packed);

// Adds only the diagonal of Σ z zᵀ.
void add_squares(const double* rows, Index count, Index width, double* squares);

// Copies each row i of `count` contiguous rows to row places[i] of `out`, unless that is negative.
void scatter_rows(const double* rows, Index count, Index width, const Index* places, double* out);

// Adds each row to its group's column of `table`, which holds a count and a weight, an origin,
// weighted sums about that, and weighted squares. Those four, like the rows, are padded to whole
// cache lines. The origin moves to any row that far outweighs those before it. A negative code is
// no group, and `weights` may be null.
void add_about_origins(const double* rows, Index count, Index width, const double* weights,
                       const std::int32_t* codes, double* table);

}  // namespace bayeslin
