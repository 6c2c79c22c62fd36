#include "core/data/sparse_copy.hpp"

#include "core/data/expansion.hpp"

namespace bayeslin {
namespace {

bool is_by_level(const Segment& segment) {
  return segment.indicators || (segment.expansion && segment.expansion->levels > 0);
}

Index entries_of(const Segment& segment) {
  if (!is_by_level(segment)) return segment.columns;
  return segment.indicators ? 1 : segment.expansion->width();
}

}  // namespace

Index SparseCopy::entries_in_row(const Rows& rows) {
  Index count = 0;
  for (const Segment& segment : rows.segments()) count += entries_of(segment);
  return count;
}

bool is_mostly_by_level(const Rows& rows) {
  constexpr Index kFewestColumns = 64, kColumnsForEntry = 6;
  return rows.columns() >=
         std::max(kFewestColumns, kColumnsForEntry * SparseCopy::entries_in_row(rows));
}

SparseCopy::SparseCopy(const Rows& rows, const Vector& origin)
    : shift_(Vector::Zero(rows.columns())) {
  const Index count = rows.rows(), room = entries_in_row(rows);
  values_.resize(count * room);
  places_.resize(count * room);
  for (Index i = 0; i <= count; ++i) starts_.push_back(i * room);
  Index first = 0, at = 0;
  for (const Segment& segment : rows.segments()) {
    const Index width = entries_of(segment);
    if (!is_by_level(segment)) {
      segment.copy(0, count, values_.data() + at, room);
      if (origin.size() > 0) shift_.segment(first, width) = origin.segment(first, width);
    }
    for (Index i = 0; i < count; ++i) {
      double* const values = &values_[i * room + at];
      const Index start = first + (is_by_level(segment) ? segment.of_level(i, values) : 0);
      for (Index j = 0; j < width; ++j) {
        places_[i * room + at + j] = std::int32_t(start + j);
        values[j] -= shift_[start + j];
      }
    }
    first += segment.columns;
    at += width;
  }
}

}  // namespace bayeslin
