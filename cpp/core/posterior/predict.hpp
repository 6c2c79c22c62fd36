// Means and leverages of many rows, in one threaded pass.
#pragma once

#include "core/data/rows.hpp"
#include "core/posterior/leverage.hpp"
#include "core/posterior/linear_function.hpp"

namespace bayeslin {

// Writes the function's values, and finish(h) for the leverage h of each row. Refuses bad rows.
void predict(const Rows& rows, const LinearFunction& function, Output means,
             const Leverage* leverage = nullptr, const Finish& finish = {}, Output leverages = {});

}  // namespace bayeslin
