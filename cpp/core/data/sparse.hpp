// A borrowed view of a compressed sparse matrix.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/types.hpp"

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

  // Calls visit(i, j, value) for the entries of a rectangle, numbered from its corner.
  template <class Visit>
  void for_each_within(Index row, Index height, Index column, Index width, Visit visit) const {
    const Index first_line = by_rows ? row : column, first_place = by_rows ? column : row;
    for (Index line = 0; line < (by_rows ? height : width); ++line) {
      const std::int32_t* const end = places + starts[first_line + line + 1];
      for (auto at = std::lower_bound(places + starts[first_line + line], end, first_place);
           at != end && *at < first_place + (by_rows ? width : height); ++at) {
        const Index place = *at - first_place;
        visit(by_rows ? line : place, by_rows ? place : line, values[at - places]);
      }
    }
  }
};

}  // namespace bayeslin
