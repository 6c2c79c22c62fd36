// How the rows join the levels of crossed factors, whose intercepts alone vary.
#pragma once

#include "core/solve/level_covariance.hpp"

namespace bayeslin::hierarchical {

struct Crossing {
  CrossTable table;  // its first factor is the largest
  Indices order;     // which of the model's factors each of the table's is
  Vector first_weights, place_weights;

  // Whether the traces and the covariance come from probes, because the exact ones cost too much.
  bool is_estimated() const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("table", table);
    field("order", order);
    field("first_weights", first_weights);
    field("place_weights", place_weights);
  }
};

// With more levels than this outside the largest factor, a dense matrix for them takes seconds.
inline constexpr Index kMostExactLevels = 2000;

}  // namespace bayeslin::hierarchical
