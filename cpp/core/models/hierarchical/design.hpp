// The reduced rows, in coordinates where the search is well conditioned and no unit matters.
//
// The fixed columns are whitened, y loses a rough fit by them, and each factor's varying columns
// are made orthogonal with a mean square of 1. That is done once, so its rounding is the same at
// every point of the search, and the criterion stays smooth.
#pragma once

#include <string>
#include <utility>

#include "core/models/hierarchical/reduced.hpp"

namespace bayeslin::hierarchical {

struct Factor {
  Index groups = 0;
  Indices varying;          // the features whose slopes vary by it
  std::vector<Code> codes;  // its group for each cell; empty if it is the only factor
};

struct Options {
  bool restricted = true;  // REML
  bool diagonal = false;
  bool fit_intercept = true;
  std::vector<std::string> feature_names;  // for errors
};

// Features that the others determine: centred, each `dropped` one is the `kept` ones times its
// column of `dependence`, to within its `slack`.
struct Redundancy {
  Indices kept, dropped;
  Matrix dependence;
  Vector slack;

  template <class Archive>
  void fields(Archive& field) {
    field("kept", kept);
    field("dropped", dropped);
    field("dependence", dependence);
    field("slack", slack);
  }
};

struct Design {
  struct Term : Factor {
    Index first = 0;  // its first column of `rows`
    Matrix map;       // takes [1, its varying features, centred] to those columns
    Matrix axes;      // column k is effect k, of the intercept or a slope, in these coordinates
    Index size() const { return 1 + length(varying); }
  };

  Design(Reduced reduced, std::vector<Factor> factors, const Options& options);

  bool restricted, diagonal;
  double weight;
  Index cells, fixed;
  std::vector<Term> terms;

  // As in Reduced, with the columns [fixed, y, each term's]. `pooled` lacks the last.
  Matrix rows, pooled;

  // From [1, X - centre, y - centre] to the first fixed + 1 columns.
  Matrix map;
  Vector centre, spread;  // of [X, y]: the mean and the deviation
  Redundancy redundancy;

  double log_det = 0;       // of the part of `map` for the fixed columns
  double first_spread = 1;  // a guess at an effect's deviation, over that of the noise

  // The rounding of a column `coef` of multiples of [1, X, y], as a sum of squares.
  double rounding_of(const VectorView& coef) const;

  double dof() const { return weight - (restricted ? double(fixed) : 0); }
  double y_scale() const { return 1 / map(map.rows() - 1, fixed); }

 private:
  Vector rounding_;  // of each column
};

}  // namespace bayeslin::hierarchical
