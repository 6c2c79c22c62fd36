// The open rows of highest leverage, copied side by side. Leverages only fall as labels come, so
// while the best of these beats what the rest had when the list was made, it is the best of all.
#pragma once

#include "core/models/active/pool_scores.hpp"

namespace bayeslin {

// Scores this close count as tied, and the lowest index wins.
inline constexpr double kTie = 1e-11;

class Shortlist {
 public:
  Shortlist() = default;
  // `scores` is minus infinity for rows that are not open. The list takes O(pool) memory.
  Shortlist(const Pool& pool, const Vector& scores, double peak_leverage);

  // Updates the list for a label that has been requested for `row`.
  void note(const Change& change, Index row);

  // Returns the open row of highest leverage, or -1 if a row outside the list might now be higher.
  Index best() const;

 private:
  static constexpr Index kBlockRows = 96;
  // Fetching a number that is not in a near cache takes as long as this many flops.
  static constexpr double kFlopsPerFetch = 8;

  Indices rows_;
  std::vector<Block> blocks_;
  Vector leverage_;
  double bound_ = kInfinity;
};

}  // namespace bayeslin
