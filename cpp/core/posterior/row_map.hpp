// The map x -> Bᵀ(x - mean) + constant, for rows that may have large categoricals.
//
// Each level's share of the result is worked out once, and a row adds those of its levels to that
// of its plain columns. If only norms are wanted, the results are rotated so that the plain columns
// reach just as many directions as there are of them. What a level has in all the other directions
// is then one number.
#pragma once

#include "core/data/split_rows.hpp"
#include "core/kernels/projection.hpp"
#include "core/moments/centre.hpp"

namespace bayeslin {

// A block holds the plain columns of the rows from `first`, less the mean's origin.
class RowMap {
 public:
  enum class Use { values, norms };

  RowMap() = default;
  // `rows` is borrowed, and `constant` may be empty.
  RowMap(const SplitRows& rows, const Centre& mean, const MatrixView& b, const Vector& constant,
         Use use);

  Index columns() const { return plain_.columns(); }
  double flops_per_row() const { return flops_; }

  void apply(Index first, const Block& block, Block& out, Upcoming upcoming = {}) const;

  // `out` has room for the padded rows.
  void squared_norms(Index first, const Block& block, double* out, Upcoming upcoming = {}) const;

 private:
  struct Levels {  // a column for each level, one for none, and one for a typical one
    Matrix inside, outside;
    Vector squares;  // of `outside`
  };

  const SplitRows* rows_ = nullptr;
  Projection plain_;
  std::vector<Levels> levels_;
  double flops_ = 0;
};

}  // namespace bayeslin
