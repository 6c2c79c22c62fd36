// Refusing a job that cannot fit in memory, before any of it is allocated.
#pragma once

#include <stdexcept>

namespace bayeslin {

struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void set_memory_limit(double bytes);

// Throws TooLarge, with the size and the advice, unless `copies` float64 matrices of this shape fit
// in memory.
void require_memory(
    double rows, double columns, double copies,
    const char* advice = "Use fewer features, or LMS, or Lasso on sparse or wide rows");

}  // namespace bayeslin
