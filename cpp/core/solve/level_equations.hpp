// The equations of terms by level, which crossed.hpp describes.
#pragma once

#include "core/solve/cross_table.hpp"

namespace bayeslin {

// All that is referred to is borrowed.
struct LevelEquations {
  const CrossTable& table;
  const Vector &first_weights, &place_weights;
  Vector ridges;  // of each factor

  Vector place_ridges() const;  // a typical level has none

  // As CrossTable::sweep. `out` is the product with S less the ridges of its own places.
  void sweep(const Matrix& in, const Matrix& given, Matrix* out, Matrix* means) const {
    table.sweep(ridges[0], in, given, out, means);
  }
};

inline Vector LevelEquations::place_ridges() const {
  Vector each = Vector::Zero(table.all_places());
  for (Index f = 1; f < table.factors(); ++f)
    each.segment(table.first_place(f), table.sizes[f]).setConstant(ridges[f]);
  return each;
}

}  // namespace bayeslin
