// An affine map of rows, x -> xᵀB + c, laid out for a register-tiled kernel.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// With `skip_zeros`, a triangular B costs half and a diagonal one O(d) a row, but a NaN that meets
// only zeros goes unseen. A row's result does not depend on its place in the block.
class Projection {
 public:
  Projection() = default;
  Projection(const MatrixView& matrix, const VectorView& constant, bool skip_zeros);

  Index columns() const { return columns_; }
  double flops_per_row() const { return 2.0 * static_cast<double>(values_.size()); }

  // out = in B + c. `out` has columns() columns and may not be `in`.
  void apply(const Block& in, Block& out, Upcoming upcoming = {}) const;

  // out[i] = ‖row i of in B + c‖². `out` has room for the padded rows of `in`.
  void squared_norms(const Block& in, double* out, Upcoming upcoming = {}) const;

 private:
  struct Panel {  // a few columns of B, row by row, after their constants
    Index first_row, rows, columns, start;
  };
  template <class Sink>
  void run(const Block& in, Upcoming upcoming, Sink sink) const;

  std::vector<Panel> panels_;
  std::vector<double> values_;
  Index columns_ = 0;
};

}  // namespace bayeslin
