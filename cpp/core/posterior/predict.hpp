// Means and leverages of many rows, in one threaded pass.
#pragma once

#include <functional>

#include "core/data/rows.hpp"
#include "core/moments/centre.hpp"
#include "core/posterior/leverage.hpp"

namespace bayeslin {

// y = level + (x - mean)ᵀcoef, for each column of coef.
struct LinearFunction {
  Centre mean;
  Matrix coef;
  Vector level;
};

// Where predictions go: entry (i, t) is at data[i * stride + t]. A null `data` asks for none.
struct Output {
  double* data = nullptr;
  Index stride = 1;
};

// Writes the function's values, and finish(h) for the leverage h of each row. Refuses bad rows.
using Finish = std::function<void(Eigen::Map<Vector>& leverages)>;
void predict(const Rows& rows, const LinearFunction& function, Output means,
             const Leverage* leverage = nullptr, const Finish& finish = {}, Output leverages = {});

}  // namespace bayeslin
