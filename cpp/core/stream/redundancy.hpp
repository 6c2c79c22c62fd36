// Directions in which a stream's features are redundant, or nearly so.
//
// With Λ the faint prior, T = A⁻¹Λ is nearly 0 along a direction that the rows decide, and 1 along
// one that they leave free. So u = T(w - mean) is the part of w that the prior holds. Along an
// exactly free direction the rows pull only by their rounding, but against so faint a prior even
// that moves w far. If the pull Λu is no more than rounding, u is taken off w when it is read. If
// it is more, the rows do tell the features apart, and the prior is biasing the answer.
#pragma once

#include "core/stream/fit.hpp"

namespace bayeslin {

// Rounding builds up in the factor, and along a free direction it would in the end outweigh a prior
// of fixed strength, and be fitted. This raises the weak prior that is wanted to stay well above
// it. It takes O(d²), and returns whether anything rose.
bool outweigh_rounding(StreamFit& fit);

// A test in O(d). If it is false, the functions below would find nothing.
bool may_be_redundant(const StreamFit& fit);

// Moves `coef` along the free directions, to where the prior alone would put it.
void remove_rounding(const StreamFit& fit, Eigen::Ref<Vector> coef);

// The forecast of a row. One that ends a redundancy, as a new level does, would otherwise show the
// rounding in the coefficients. `scratch` is a Buffer's worth of room.
Forecast forecast_without_rounding(const StreamFit& fit, const double* x, double* scratch);

// Old rows that fade hand their directions over to the prior, as they should. So a stream that
// fades passes its last row, and only a direction in which that row still moves is counted.
bool is_biased_by_weak_prior(const StreamFit& fit, const double* last_row);

}  // namespace bayeslin
