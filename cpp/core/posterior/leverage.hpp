// How far rows lie from the data, in the metric of the posterior.
#pragma once

#include "core/posterior/row_map.hpp"
#include "core/solve/precision.hpp"

namespace bayeslin {

// h(x) = base + (x - mean)ᵀA⁻¹(x - mean), infinite where a singular A cannot bound it.
class Leverage {
 public:
  Leverage(const Precision& precision, const Centre& mean, double base, const Rows& rows);
  Leverage(const Leverage&) = delete;  // its maps point to its rows

  const SplitRows& rows() const { return rows_; }
  const Precision& precision() const { return precision_; }
  double base() const { return base_; }
  double flops_per_row() const;

  // `block` is laid out as RowMap describes. `out` has room for its padded rows.
  void operator()(Index first, Block& block, double* out, Upcoming upcoming) const;

 private:
  const Precision& precision_;
  SplitRows rows_;
  Vector offset_;
  double base_;
  // `misses_` gives the amount by which a row breaks each linear dependence.
  RowMap whiten_, misses_;
};

}  // namespace bayeslin
