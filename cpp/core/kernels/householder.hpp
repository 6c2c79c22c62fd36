// Adding rows to a triangular factor by Householder reflections.
#pragma once

#include "block.hpp"

namespace bayeslin {

// Makes RᵀR grow by BᵀB. R is square and upper triangular, and its diagonal stays non-negative.
// The block is used up. Columns that are zero in the whole block cost nothing.
void absorb_block(Matrix& root, Block& block);

// The same for a matrix of any height, which is left as it is.
void absorb_rows(Matrix& root, const MatrixView& rows);

}  // namespace bayeslin
