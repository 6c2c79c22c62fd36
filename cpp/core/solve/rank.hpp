// Factorisations that find the redundant columns, for systems that may be singular.
//
// Both take columns of unit norm, or zero. They pivot on the earliest column that is nearly as
// independent as the best, so of two copies the later is the redundant one. A column is redundant
// when what is left of it is no more than the rounding of the columns that cancelled it.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct RankReveal {
  Indices kept, dropped;
  Matrix root;        // of the kept columns, in the order of `kept`
  Matrix dependence;  // dropped columns = kept columns times this, with rounding noise zeroed
  Matrix rotated;     // root⁻ᵀ Xᵀy, for the kept columns
};

// `rounding` is the rounding error in each column, relative to its norm.
RankReveal reveal_by_cholesky(const Matrix& gram, const Matrix& cross, const Vector& rounding);
RankReveal reveal_by_reflections(Matrix x, Matrix y, const Vector& rounding);

// Returns the w of least norm among those that give the same fit as `basic` does on the kept
// columns alone.
Matrix least_norm(Indices kept, Indices dropped, Matrix dependence, Matrix basic);

// The two factorisations treat anything below these as zero, relative to a unit column.
inline const double kCholeskyNoise = std::sqrt(16 * kEpsilon);
inline constexpr double kReflectionNoise = 16 * kEpsilon;

}  // namespace bayeslin
