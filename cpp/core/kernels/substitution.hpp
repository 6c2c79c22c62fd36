// Solving with a triangular matrix, on one thread.
#pragma once

#include "core/kernels/matrix_product.hpp"

namespace bayeslin {

// Replaces each of `count` columns x by T⁻¹x. Only T's upper or lower triangle is read.
void substitute(const Operand& t, bool is_upper, double* x, Index stride, Index count);

}  // namespace bayeslin
