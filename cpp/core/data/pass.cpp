#include "core/data/pass.hpp"

#include "core/base/errors.hpp"

namespace bayeslin {

void for_each_block(const Rows& rows, const Vector& origin, double flops_per_row,
                    const std::function<BlockVisit(Index capacity)>& make_visit) {
  const Index width = rows.columns();
  if (origin.size() != width)
    refuse("X has ", width, " features, but ", origin.size(), " are expected");
  // A block of short rows stays in the first-level cache. A block of long rows has enough of them
  // to repay the cost of packing.
  constexpr Index kShortRow = 64, kMostRows = 192;
  // A task must be long enough to repay its scratch memory, and short enough to answer an
  // interrupt.
  constexpr double kLeastFlops = 1e6, kMostFlops = 3e7, kTasks = 16;
  const Index most = Block::rows_within(width <= kShortRow ? kFirstLevelBytes : kSecondLevelBytes,
                                        width, kMostRows);
  const Index capacity = std::min(most, std::max<Index>(rows.rows(), 1));
  flops_per_row += 8.0 * double(width + 1);
  const double total = flops_per_row * double(rows.rows());
  const double per_task = std::clamp(total / kTasks, kLeastFlops, kMostFlops);
  const Index step =
      capacity * static_cast<Index>(1 + per_task / (flops_per_row * double(capacity)));
  parallel_for(ceil_divide(rows.rows(), step), total, [&](Index task) {
    Block block(capacity, width);
    const BlockVisit visit = make_visit(capacity);
    const Index end = std::min(rows.rows(), (task + 1) * step);
    for (Index first = task * step; first < end; first += capacity) {
      const Index count = std::min(capacity, end - first);
      rows.pack(first, count, origin.data(), block);
      visit(first, block, rows.upcoming(first + count, capacity));
    }
  });
}

}  // namespace bayeslin
