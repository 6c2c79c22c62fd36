// The weight of each combination of levels of several factors, and least squares on their
// indicators from that alone.
//
// Let D₁ be the indicators of the first factor, D those of the others side by side, and Ω the
// weights. Eliminating the first factor leaves S = DᵀΩD - DᵀΩD₁ (D₁ᵀΩD₁)⁻¹ D₁ᵀΩD, and a product
// with S is one sweep over the cells. Conjugate gradients need about the square root of the steps
// that alternating projections do, which matters where few rows link the levels (Abowd, Creecy and
// Kramarz, "Computing person and firm effects using linked longitudinal employer-employee data",
// 2002).
#pragma once

#include <functional>

#include "core/data/keys.hpp"
#include "core/data/rows.hpp"
#include "core/kernels/level_sweep.hpp"

namespace bayeslin {

// For each factor, each row's level. A negative one is a typical level: the mean of the others.
using FactorCodes = std::vector<const Code*>;

// The other factors' levels are numbered in one run of places, where each factor's typical level
// follows its own. No cell has a typical level.
struct CrossTable {
  Indices sizes;           // the levels of each factor
  Indices starts, places;  // as in Cells; empty for one factor
  Vector weights;

  Index factors() const { return length(sizes); }
  // `factor` counts from 1. first_place(factors()) is the total number of places.
  Index first_place(Index factor) const;
  Index all_places() const { return first_place(factors()); }

  // Runs sweep_cells over all the levels. `given` may be empty, and the outputs may be null.
  void sweep(double ridge, const Matrix& in, const Matrix& given, Matrix* out, Matrix* means) const;

  // Calls visit(level, places, their weights in the level, its weight) for each level of the first
  // factor. No place comes twice in a call.
  using Visit = std::function<void(Index, const Indices&, const Vector& by_place, double)>;
  void for_profiles(const Visit& visit) const { for_profiles(0, sizes[0], visit); }

  Vector diagonal(double ridge) const;  // of S, if the first factor has this ridge

  // Returns, for each level of factor f, the first level of f that is connected to it through the
  // levels of factor g.
  Indices components(Index g, Index f) const;

  void validate() const;
  bool has_every_level() const;
  template <class Archive>
  void fields(Archive& field) {
    field("sizes", sizes);
    field("starts", starts);
    field("places", places);
    field("weights", weights);
  }

 private:
  Index parts_of_pass() const;
  void for_profiles(Index first, Index end, const Visit& visit) const;
};

// Returns the table of some rows, whose levels are numbered among `sizes`. A level may have no cell
// in it.
CrossTable count_cells(Indices sizes, const Data& data, const FactorCodes& codes);

// A table that is to be added to others. For each factor of the sum, `factors` says which of the
// table's it is, and `levels` has the sum's level for each of the table's.
struct PlacedTable {
  const CrossTable* table;
  Indices factors;
  FactorCodes levels;
};

// Returns the table of the rows of all the parts. Its size grows with the number of distinct
// combinations, and not of rows.
CrossTable merge_cells(Indices sizes, const std::vector<PlacedTable>& parts);

}  // namespace bayeslin
