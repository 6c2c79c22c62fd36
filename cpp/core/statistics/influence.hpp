// How far each row's y moves the parameters, for a unit of its weight.
//
// The result has a row for each row. Its columns are the level and the coefficients, whitened by
// the fit's precision as the scores of scores.hpp are.
#pragma once

#include "core/groups/fit.hpp"
#include "core/inference/absorbed.hpp"

namespace bayeslin {

Matrix influence(const Posterior& fit, const Rows& rows);
Matrix influence(const Posterior& fit, const Absorbed& absorbed, const Data& data,
                 const FactorCodes& levels);
Matrix influence(const Posterior& population, const hierarchical::Fit& fit, const Rows& rows,
                 const FactorCodes& groups);

}  // namespace bayeslin
