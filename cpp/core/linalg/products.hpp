// Matrix products. Long jobs are cut into pieces that depend on the shapes alone, so that they
// share threads, answer interrupts and give the same bits every time.
#pragma once

#include <functional>

#include "core/base/types.hpp"

namespace bayeslin {

Matrix product(const MatrixView& a, const MatrixView& b);             // a b
Matrix transposed_product(const MatrixView& a, const MatrixView& b);  // aᵀb
Matrix gram(const MatrixView& a);                                     // aᵀa
Matrix row_gram(const MatrixView& a);                                 // aaᵀ

// Adds factor aᵀa to the upper triangle of `out`. Some entries below the diagonal change too.
void add_gram(double factor, const MatrixView& a, MatrixSpan out);

// out -= a b, on one thread.
void subtract_product(const MatrixView& a, const MatrixView& b, MatrixSpan out);

void copy_upper_to_lower(Matrix& matrix);
Vector column_norms(const MatrixView& matrix);  // safe from overflow and underflow

// Runs task(first, count) over panels of `size` columns. The last panel goes first, because in a
// triangle it is the most work.
inline constexpr Index kPanelColumns = 96;
void for_panels(Index size, double flops, const std::function<void(Index, Index)>& task);

inline double volume(Index a, Index b, Index c) { return double(a) * double(b) * double(c); }

}  // namespace bayeslin
