// The forecast of each row from all the others, without fitting again.
//
// Taking a weight u of a row out is a rank-one change of A. If the row has the residual r and the
// leverage h, the fit without it misses by r / (1 - uh), the row's leverage there is h / (1 - uh),
// and RSS falls by u r² / (1 - uh) (Cook and Weisberg, Residuals and Influence in Regression,
// 1982). u is one unit of the row's weight, or all of a weight below one.
#pragma once

#include "core/posterior/posterior.hpp"

namespace bayeslin {

// The columns are each row's mean, std and degrees of freedom. The prior stays as it is, and so
// does the noise unless the prior is flat. A row that alone determines some coefficient has a mean
// of NaN and an infinite std. Refuses rows that are not those of the fit.
Matrix left_out_forecasts(const Posterior& posterior, const Data& data, Index target);

// Returns r / (s √(1 - uh) √(1 + (1 - u)h)), for each row's residual r under `fit`, and with h over
// s². If that is the posterior's own fit, this is the error of the row's forecast from the others,
// over that forecast's deviation at σ = 1. It is NaN for a row that the others cannot forecast.
Vector studentised_residuals(const Posterior& posterior, const Data& data,
                             const LinearFunction& fit);

}  // namespace bayeslin
