// Finds what one row or one cluster alone determines, such as the effect of a level with one row.
//
// The fit passes through such a row, so its residual says nothing of its noise, and a sandwich
// would take that noise for zero. The error of anything that rests on the row is unknown.
//
// Let Z be the whitened rows, and let R be diagonal, with one arbitrary number for each cluster. A
// column Zu is a sum of columns of the model that each lie in one cluster just when RZu, R²Zu and
// so on are columns of the model too. So those u are the largest subspace that R maps into itself,
// and ZᵀZ, ZᵀRZ and ZᵀR²Z give it with no matrix for each cluster. Two sets of numbers are used, so
// that two clusters are never taken for one by chance.
//
// Beside absorbed factors, Z is tried both as it is and less its fit on the levels.
#pragma once

#include "core/statistics/scores.hpp"

namespace bayeslin {

// Returns whether a sandwich is so small in some direction that the rows must be searched.
bool may_rest_on_one_cluster(const Posterior& fit, const Absorbed* absorbed);

// Returns those products side by side. The products of two sets of rows add. `clusters` has the
// codes of each way to cluster, and without any, each row is a cluster.
Matrix lone_products(const Posterior& fit, const Absorbed* absorbed, const Data& data,
                     const FactorCodes& levels, const FactorCodes& clusters);

// Returns the fit with the `unknown` part of its sandwich set, from the products of all the rows.
Posterior with_unknown_errors(Posterior fit, const Absorbed* absorbed, const Matrix& products);

}  // namespace bayeslin
