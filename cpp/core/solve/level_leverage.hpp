// The leverage of a row's levels, in a fit on the indicators of several factors alone.
//
// With c the share of each other level among the rows of the row's first level, and e the row's own
// indicators, it is 1 / (that level's weight) + (e - c)ᵀS⁻(e - c), for any generalised inverse of
// the S of cross_table.hpp. That is dense, so it is formed only when it is asked for.
#pragma once

#include "core/solve/cross_table.hpp"

namespace bayeslin {

class LevelLeverage {
 public:
  // This many levels outside the first factor take 800 MB, and about a minute.
  static constexpr Index kMostLevels = 10'000;

  // `is_plain` says that S is null only on the components that each factor forms with the first.
  LevelLeverage(const CrossTable& table, const Vector& place_weights, bool is_plain);

  Index rank() const { return rank_; }  // of S

  // Returns the second term, (e - c)ᵀS⁻(e - c). Level table.sizes[0] is the first factor's typical
  // level.
  double at(const CrossTable& table, Index level, const Index* places) const;

 private:
  Index rank_ = 0;
  Matrix inverse_;
  Vector of_shares_;  // cᵀS⁻c, for each level
  Indices typical_;   // the place of each typical level
};

}  // namespace bayeslin
