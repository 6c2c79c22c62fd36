// All that a hierarchical fit needs of the rows: for each group its weight, its means and the
// products of the varying features with [X, y]; and one scatter, pooled over the groups.
//
// With several factors, a group here is a cell: the rows that share a level of every factor.
#pragma once

#include "core/moments/grouped.hpp"

namespace bayeslin::hierarchical {

struct Summary {
  Indices varying;  // features
  Vector origin;    // of [X, y]: the means are taken from it
  Matrix scatter;   // of [X, y], with each row centred on its group's mean

  // A column for each group: its weight, its means, and its own scatter's row for each varying
  // feature.
  Matrix table;
  Scaling scaling = {};  // of all the rows

  // Throws an error that states the size if the fit would not fit in memory.
  static Summary empty(Index columns, Indices varying, Index groups);

  Index columns() const { return origin.size(); }
  Index groups() const { return table.cols(); }
  double weight(Index g) const { return table(0, g); }
  const double* mean(Index g) const { return &table(1, g); }
  const double* products(Index g, Index k) const { return mean(g) + (k + 1) * columns(); }

  // Group g of `other` is added to group places[g], or left out if that is negative and it has no
  // weight. Feature j here is feature sources[j] there, or zero if that is negative.
  void merge(const Summary& other, const Code* places, const Indices& sources);

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("varying", varying);
    field("origin", origin);
    field("scatter", scatter);
    field("table", table);
    field("scaling", scaling);
  }
};

// Summarises the rows in one threaded pass, in which row i belongs to group codes[i]. Each group is
// centred on a row of its own, so it loses nothing by lying far from the others.
Summary summarise(const Data& data, const Code* codes, Index groups, const Indices& varying);

Summary summarise(const GroupedMoments& plain, const Indices& varying);

}  // namespace bayeslin::hierarchical
