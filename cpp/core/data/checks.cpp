#include "core/data/checks.hpp"

#include <atomic>

#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

struct Fault {
  const Rows* rows = nullptr;
  Index row = 0, column = 0;
  double value = 0;
};

// Replaces `fault` if `rows` has a bad value in an earlier row.
void find_fault(const Rows& rows, Index first, Index count, bool weights, Fault& fault) {
  constexpr Index kValuesAtOnce = 4096;
  if (rows.sparse()) return;  // it was checked when it was borrowed
  const Index width = rows.columns(), step = kValuesAtOnce / std::max<Index>(width, 1) + 1;
  const Index end = fault.rows ? fault.row : first + count;
  std::vector<double> values(static_cast<size_t>(std::min(step, count) * width));
  for (Index i = first; i < end; i += step) {
    poll_interrupt();
    const Index taken = std::min(step, end - i);
    rows.copy(i, taken, values.data(), width);
    for (Index k = 0; k < taken * width; ++k) {
      if (weights ? is_usable_weight(values[k]) : is_usable(values[k])) continue;
      fault = {&rows, i + k / width, k % width, values[k]};
      return;
    }
  }
}

void report(const Fault& fault) {
  if (!fault.rows) return;
  refuse_value(fault.rows->name(), fault.rows->place(fault.row, fault.column), fault.value);
}

// Checks the matrix quickly, on threads, without finding out what is wrong with it.
bool is_sound(const Sparse& x, Index stored, Index extent) {
  constexpr Index kEntriesAtOnce = 1 << 18;
  if (x.starts[0] != 0 || x.non_zeros() > stored ||
      !std::is_sorted(x.starts, x.starts + x.lines() + 1))
    return false;
  std::atomic<bool> sound = true;
  parallel_for(ceil_divide(x.non_zeros(), kEntriesAtOnce), 10 * double(stored), [&](Index part) {
    const Index first = part * kEntriesAtOnce,
                count = std::min(kEntriesAtOnce, x.non_zeros() - first);
    const Eigen::Map<const Eigen::Array<std::int32_t, Eigen::Dynamic, 1>> places(x.places + first,
                                                                                 count);
    const bool is_fine = places.minCoeff() >= 0 && places.maxCoeff() < extent &&
                         squared_norm(x.values + first, count) <= square(kLargestValue);
    if (!is_fine) sound = false;
  });
  return sound;
}

}  // namespace

void refuse_value(const std::string& name, const std::string& place, double value) {
  const std::string at = place.empty() ? "" : " at " + place;
  if (std::isnan(value)) refuse(name, " contains NaN", at);
  if (std::isinf(value)) refuse(name, " contains infinity", at);
  if (!is_usable(value)) {
    refuse(name, " contains ", value, at, ", which is too large: its square would overflow. ",
           "Rescale the data");
  }
  refuse(name, " is negative", at, ": ", value);
}

void check_sparse(const Sparse& x, Index stored) {
  const Index extent = x.by_rows ? x.columns : x.rows;
  if (is_sound(x, stored, extent)) return;
  Index bad_row = x.rows, bad_column = 0;
  double bad_value = 0;
  if (x.starts[0] != 0) refuse("X is a damaged sparse matrix: its first line does not start at 0");
  for (Index line = 0; line < x.lines(); ++line) {
    if (x.starts[line + 1] < x.starts[line] || x.starts[line + 1] > stored) {
      refuse("X is a damaged sparse matrix: its index pointers are out of order");
    }
    x.for_each(line, [&](Index place, double value) {
      if (place < 0 || place >= extent)
        refuse("X is a damaged sparse matrix: an index is out of range");
      if (is_usable(value) || (x.by_rows ? line : place) >= bad_row) return;
      bad_row = x.by_rows ? line : place;
      bad_column = x.by_rows ? place : line;
      bad_value = value;
    });
  }
  if (bad_row < x.rows) {
    refuse_value("X", "row " + as_text(bad_row) + ", column " + as_text(bad_column), bad_value);
  }
}

void check_rows(const Rows& rows, Index first, Index count) {
  Fault fault;
  find_fault(rows, first, count, false, fault);
  report(fault);
}

void check_rows(const Data& data, Index first, Index count) {
  Fault fault;
  find_fault(data.x, first, count, false, fault);
  find_fault(data.y, first, count, false, fault);
  if (data.weight) find_fault(*data.weight, first, count, true, fault);
  report(fault);
}

}  // namespace bayeslin
