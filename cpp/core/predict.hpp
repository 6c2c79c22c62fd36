// Means and leverages of many rows, in one threaded pass.
#pragma once

#include <functional>

#include "centre.hpp"
#include "kernels/projection.hpp"
#include "precision.hpp"
#include "rows.hpp"

namespace bayeslin {

// Calls visit(first row, block, upcoming) on each block of `rows` less `origin`. make_visit is
// called once for each run of blocks, so that what it returns can own scratch memory.
using BlockVisit = std::function<void(Index, Block&, Upcoming)>;
void for_each_block(const Rows& rows, const Vector& origin, double flops_per_row,
                    const std::function<BlockVisit(Index capacity)>& make_visit);

// h(x) = base + (x - mean)ᵀA⁻¹(x - mean), infinite where a singular A cannot bound it.
class Leverage {
 public:
  Leverage(const Precision& precision, const Centre& mean, double base);

  double flops_per_row() const;

  // `block` holds rows less the mean's origin. `out` has room for its padded rows.
  void operator()(Block& block, double* out, Upcoming upcoming) const;

 private:
  const Precision& precision_;
  Vector offset_;
  double base_;
  Projection whiten_;
};

// y = level + (x - mean)ᵀcoef, for each column of coef.
struct Plane {
  Centre mean;
  Matrix coef;
  Vector level;
};

// Where predictions go: entry (i, t) is at data[i * stride + t]. A null `data` asks for none.
struct Output {
  double* data = nullptr;
  Index stride = 1;
};

// Writes the plane's values, and finish(h) for the leverage h of each row. Refuses bad rows.
using Finish = std::function<void(Eigen::Map<Vector>& leverages)>;
void predict(const Rows& rows, const Plane& plane, Output means, const Leverage* leverage = nullptr,
             const Finish& finish = {}, Output spreads = {});

}  // namespace bayeslin
