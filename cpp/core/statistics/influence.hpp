// How far each row's y moves the parameters, for a unit of its weight.
//
// A row's influence w has an entry for the level and for each coefficient, whitened by the fit's
// precision as the scores of scores.hpp are.
#pragma once

#include "core/groups/fit.hpp"
#include "core/inference/absorbed.hpp"

namespace bayeslin {

// The influences of some rows. The fit and the rows are borrowed.
struct Influence {
  std::function<Matrix(const Vector&)> products;  // Σ weight w wᵀ
  std::function<Vector(const Matrix&)> squares;   // ‖Tw‖² of each row. An empty T stands for I
};

Influence influence(const Posterior& fit, const Rows& rows);
Influence influence(const Posterior& fit, const Absorbed& absorbed, const Data& data,
                    const FactorCodes& levels);
Influence influence(const Posterior& population, const hierarchical::Fit& fit, const Rows& rows,
                    const FactorCodes& groups);

}  // namespace bayeslin
