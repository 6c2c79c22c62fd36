// A borrowed view of a compressed sparse matrix.
#pragma once

#include <cstdint>

#include "types.hpp"

namespace bayeslin {

// Each line is a row (CSR) or a column (CSC). Places along a line are sorted and distinct.
struct Sparse {
  Index rows = 0, columns = 0;
  bool by_rows = false;
  const std::int64_t* starts = nullptr;
  const std::int32_t* places = nullptr;
  const double* values = nullptr;

  Index lines() const { return by_rows ? rows : columns; }
  Index non_zeros() const { return starts[lines()]; }

  // Calls visit(place, value) along a line.
  template <class Visit>
  void for_each(Index line, Visit visit) const {
    for (Index k = starts[line], end = starts[line + 1]; k < end; ++k)
      visit(Index{places[k]}, values[k]);
  }

  double dot(Index line, const double* dense) const {
    double total = 0;
    for_each(line, [&](Index place, double value) { total += value * dense[place]; });
    return total;
  }

  // Refuses a broken structure, given the length of the arrays, and then the first bad value.
  void check(Index stored) const;
};

// out(i, t) = intercept[t] + row i times column t of coef, with `out` row-major.
void predict(const Sparse& x, const MatrixView& coef, const VectorView& intercept, double* out);

}  // namespace bayeslin
