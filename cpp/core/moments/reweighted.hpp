// The moments that the same rows would have had, had every weight been multiplied by a factor.
// Means stay as they are, and all other sums are linear in the weights.
#pragma once

#include "core/moments/grouped.hpp"

namespace bayeslin {

Moments reweighted(Moments moments, double factor);

// Each group has its own factor.
GroupedMoments reweighted(GroupedMoments moments, const Vector& factors);

}  // namespace bayeslin
