// The moments of each of many groups, side by side in one array.
//
// A group's rows are centred on their own mean, a run at a time, and merged as in moments.hpp. So a
// group loses nothing by lying far from zero, or far from the others.
#pragma once

#include "core/data/keys.hpp"
#include "core/data/rows.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

// One group's part of the array. Its columns are those of [X, y].
template <class Number>
struct GroupEntries {
  Number* values;
  Index columns;

  static constexpr Index size(Index columns) { return 2 + 2 * columns + packed_at(0, columns); }

  Number& rows() const { return values[0]; }
  Number& weight() const { return values[1]; }  // if this is zero, so is all that follows
  Number* origin() const { return values + 2; }
  Number* offset() const { return origin() + columns; }  // the mean is origin + offset

  // The upper triangle of the scatter S about the group's mean; if precise, of R with RᵀR = S.
  Number* packed() const { return offset() + columns; }
  Number& second_moment(Index i, Index j) const {
    return packed()[i <= j ? packed_at(i, j) : packed_at(j, i)];
  }
};
using GroupView = GroupEntries<const double>;

struct GroupedMoments {
  Index features = 0, targets = 0;  // there may be no features
  bool precise = false;
  Matrix table;  // a column for each group

  // If this is set, each group has only the diagonal of S in place of its triangle. Absorbing fixed
  // effects needs no more. Such moments are never precise.
  bool diagonal = false;

  // If the rows have noise scales or working weights, each group's Scaling as a column.
  Matrix scalings = {};

  // Throws an error that states the size if the moments would not fit in memory.
  static GroupedMoments empty(Index features, Index targets, Index groups, bool precise,
                              bool diagonal = false);

  Index columns() const { return features + targets; }
  Index groups() const { return table.cols(); }
  GroupView operator[](Index g) const { return {table.col(g).data(), columns()}; }

  bool is_scaled() const { return scalings.size() > 0; }
  Scaling scaling(Index g) const {
    return is_scaled() ? Scaling{scalings(0, g), scalings(1, g)} : Scaling();
  }
  double count(Index g) const { return is_scaled() ? scalings(0, g) : (*this)[g].weight(); }

  Moments group(Index g) const;
  Moments pooled() const;

  // Group g of `other` is added to group places[g], or left out if that is negative. No place may
  // come twice. Precise moments take only precise ones.
  void merge(const GroupedMoments& other, const Code* places);

  // Selects feature columns, as Moments::with_features does.
  GroupedMoments with_features(const Indices& sources) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("features", features);
    field("targets", targets);
    field("precise", precise);
    field("table", table);
    field("diagonal", diagonal, false);
    field("scalings", scalings, Matrix());
  }
};

// Checks, centres and accumulates the rows in one threaded pass. Row i belongs to group codes[i],
// or to none if that is negative. The bits do not depend on the thread count.
GroupedMoments accumulate_groups(const Data& data, const Code* codes, Index groups, bool precise,
                                 bool diagonal = false);

}  // namespace bayeslin
