// What predictions are made from, and where they go.
#pragma once

#include <functional>

#include "core/moments/centre.hpp"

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

// Turns some rows' leverages into what is wanted of them, in place.
using Finish = std::function<void(Eigen::Map<Vector>& leverages)>;

}  // namespace bayeslin
