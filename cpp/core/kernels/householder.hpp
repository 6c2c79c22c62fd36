// Adding rows to a triangular factor: the QR factorisation of R stacked on the new rows B.
// Reflection j mixes only row j of R with B, so R's zeros cost nothing (Demmel, Grigori, Hoemmen
// and Langou, "Communication-optimal parallel and sequential QR and LU factorizations", 2012).
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// Makes RᵀR grow by BᵀB. R is upper triangular, and its diagonal stays non-negative. The block is
// overwritten. Columns that are zero in the whole block cost nothing.
//
// R may be wider than it is tall. The columns from its last row on are then targets, which are kept
// apart: each has its products with the earlier columns and with itself, but not with the others.
// The last row holds the norm of what the earlier columns leave of each.
void absorb_block(Matrix& root, Block& block);

// Does the same for a matrix of any height, and leaves that matrix unchanged.
void absorb_rows(Matrix& root, const MatrixView& rows);

}  // namespace bayeslin
