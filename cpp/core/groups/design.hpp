// The reduced rows, in coordinates where the search is well conditioned and no unit matters.
//
// The fixed columns are whitened, y loses a rough fit by them, and each factor's varying columns
// are made orthogonal with a mean square of 1. That is done once, so its rounding is the same at
// every point of the search, and the criterion stays smooth. Columns with a learned penalty are not
// mixed with each other: the penalty then stays diagonal, and costs no digits however large it is.
#pragma once

#include <string>
#include <utility>

#include "core/evidence/criterion.hpp"
#include "core/groups/reduced.hpp"

namespace bayeslin::hierarchical {

using evidence::Entry;
using evidence::Shape;
using evidence::Shapes;

struct Factor {
  Index groups = 0;
  Indices varying;          // the features whose slopes vary by it
  std::vector<Code> codes;  // its group for each cell, if there are cells

  // The effects that may be correlated with each other, in rising order. Effect 0 is the intercept,
  // and effect k the slope of varying[k - 1]. Every slope is in one block, and the intercept may
  // be.
  std::vector<Indices> blocks;

  // The limits of a lone intercept's deviation over σ, if it stands in for a penalty.
  double least_scale = 0, most_scale = kInfinity;

  // Sets those limits to the ones of a categorical's learned prior.
  void limit_scale(std::pair<double, double> penalties, double row_weight) {
    least_scale = std::sqrt(row_weight / penalties.second);
    most_scale = std::sqrt(row_weight / penalties.first);
  }
};

struct Options {
  bool restricted = true;  // REML
  bool fit_intercept = true;
  std::vector<std::string> feature_names;  // for errors

  // These are for a family's working rows. The last feature may be the shift of glm/working.hpp.
  // The search may start from each factor's root in the last round, as FittedFactor has it.
  bool is_working = false, has_shift = false;
  std::vector<Matrix> roots = {};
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

struct WhitenedDesign {
  struct Term : Factor {
    Index first = 0;  // its first column of `rows`
    Matrix map;       // takes [1, its varying features, centred] to those columns
    Index size() const { return 1 + length(varying); }
  };

  // Some effects of one term, whose covariance is one variance of the search.
  struct Block {
    Index term = 0, first = 0;  // its first column in the term's basis
    Indices effects;
    Matrix axes;        // an orthonormal basis of their span, in the term's coordinates
    Matrix to_effects;  // from that basis to the effects. An intercept is taken at the centre

    Index size() const { return length(effects); }
    // Returns the share of effect k that the term's earlier effects do not explain, as a sine.
    double unexplained_share(Index k) const { return axes(effects[k], k); }
  };

  WhitenedDesign(Reduced reduced, std::vector<Factor> factors, const Options& options,
                 const Priors& priors);

  bool restricted;
  double weight, count;  // of the rows. They differ if the rows have noise scales
  Index cells, fixed;
  std::vector<Term> terms;
  std::vector<Block> blocks;
  std::vector<Entry> entries;  // those of each block in turn, placed in their term's basis

  Penalties penalties;
  evidence::NoiseVariance noise;

  // These are as in Reduced. `rows` has the columns [fixed, y, each term's columns], and the other
  // two have only [fixed, y].
  Matrix rows, pooled, penalty_rows;

  std::shared_ptr<const Crossing> crossing;
  Matrix place_sums;  // of [fixed, y]

  // This maps [1, X - centre, y - centre] to the first fixed + 1 columns.
  Matrix map;
  Vector centre, spread;  // of [X, y]: the mean and the deviation
  Redundancy redundancy;

  double log_det = 0;       // of the part of `map` for the fixed columns
  double first_spread = 1;  // a guess at an effect's deviation, over that of the noise

  // Returns the rounding error of the column [1, X, y] · coef, as a sum of squares.
  double rounding_of(const VectorView& coef) const;

  double dof() const { return count - double(restricted ? fixed - penalties.rows() : 0); }
  double y_scale() const { return 1 / map(map.rows() - 1, fixed); }

 private:
  Matrix measure(const Reduced& reduced, const Options& options);
  Matrix pose_priors(const Matrix& root, const Reduced& reduced, const Options& options,
                     const Priors& priors);
  void choose_fixed(const Matrix& root, const Options& options);
  void add_term(Factor factor, const Matrix& root, const Options& options);

  Vector rounding_;  // of each column
};

}  // namespace bayeslin::hierarchical
