// The estimates at each row of a drifting stream, given all its rows.
#pragma once

#include "core/stream/drift/filter.hpp"

namespace bayeslin {

// Writes the estimates and their variances: size() numbers for each row, `stride` apart. A random
// walk looks the same backwards, so each joins what `start` knows after that row with what a second
// filter, run from the end, knows before it (Fraser and Potter, 1969).
void smooth(const Filter& start, const Observations& rows, double* coef, double* variances,
            Index stride);

}  // namespace bayeslin
