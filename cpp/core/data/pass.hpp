// The two ways to pass over rows on threads: to write a result for each row, and to add up
// statistics.
#pragma once

#include <algorithm>
#include <functional>

#include "core/base/parallel.hpp"
#include "core/data/rows.hpp"

namespace bayeslin {

// Calls visit(first row, block, upcoming) on each block of `rows` less `origin`. make_visit is
// called once for each run of blocks, so that what it returns can own scratch memory.
using BlockVisit = std::function<void(Index, Block&, Upcoming)>;
void for_each_block(const Rows& rows, const Vector& origin, double flops_per_row,
                    const std::function<BlockVisit(Index capacity)>& make_visit);

// The residual pass: adds of(part, its first row) to `total` for each part of `chunk` rows. The
// order is that of the rows, so the bits do not depend on the thread count. Python adds the totals
// of the blocks of a source in the same way.
template <class Sums, class Of>
Sums add_up(const Data& data, Index chunk, double flops_per_row, Sums total, Of of) {
  parallel_in_order(
      ceil_divide(data.rows(), chunk), flops_per_row * double(data.rows()), [&](Index i) {
        return [&total, part = of(data.slice(i * chunk, std::min(chunk, data.rows() - i * chunk)),
                                  i * chunk)] { total += part; };
      });
  return total;
}

}  // namespace bayeslin
