// The linear function that makes predictions, and the array that receives them.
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

// Converts some rows' leverages, in place, into the result that the caller wants, such as stds.
using Finish = std::function<void(Eigen::Map<Vector>& leverages)>;

}  // namespace bayeslin
