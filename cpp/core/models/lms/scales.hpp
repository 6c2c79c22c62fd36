// The centre and the scale of each feature, by which LMS standardises when no rate is stated.
//
// The statistics are over a feature's non-zero values, so a sparse row costs O(non-zeros), and the
// same matrix gives the same result in either form. A feature that is mostly non-zero is centred
// and divided by its deviation. Any other is only divided by the size of its non-zero values, which
// keeps sparse rows sparse, and keeps a rare feature from dwarfing the rest of its row.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

// A standardised feature is (x - centre) * inverse. One that has not varied has an inverse of zero.
struct Standardiser {
  Vector centre, inverse;
};

// Each column of `table` describes one column of [X, y, 1], by the weight of its non-zero values,
// their mean and their deviation. So the last has the weight of all the rows.
struct LmsScales {
  Matrix table;

  static LmsScales of(const Data& data);  // refuses bad values
  LmsScales& operator+=(const LmsScales& other);

  double weight() const { return table(0, table.cols() - 1); }
  double mean(Index column) const;
  Standardiser standardiser(Index features, bool may_centre) const;
};

}  // namespace bayeslin
