// Rows with their large categoricals set apart, so that work on a row need not grow with the
// levels.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

struct SplitRows {
  // With fewer levels than this, multiplying a categorical's indicators is as quick as looking up
  // its levels.
  static constexpr Index kManyLevels = 32;

  struct Categorical {
    Segment codes;
    Index first;  // its first column

    // Returns the row's level. A row with no level gives the number of levels, and a row with the
    // typical level gives one more than that.
    Index level(Index row) const {
      const Index code = codes.code(row);
      if (code == Segment::kTypical && codes.typical) return codes.columns + 1;
      return code >= 0 && code < codes.columns ? code : codes.columns;
    }
  };

  SplitRows() = default;
  // Sets apart each categorical for which is_large(its first column, its levels) holds.
  template <class IsLarge>
  SplitRows(const Rows& rows, IsLarge is_large) : plain(rows.name(), rows.rows()) {
    Index first = 0;
    for (const Segment& segment : rows.segments()) {
      if (segment.indicators && is_large(first, segment.columns)) {
        large.push_back({segment, first});
      } else {
        plain.append(segment);
        runs_.emplace_back(first, segment.columns);
      }
      first += segment.columns;
    }
  }
  explicit SplitRows(const Rows& rows)
      : SplitRows(rows, [](Index, Index levels) { return levels >= kManyLevels; }) {}

  // `whole` has a row for every column. Returns its rows for the plain columns, which are those
  // that were not set apart.
  Matrix plain_part(const MatrixView& whole) const {
    Matrix part(plain.columns(), whole.cols());
    Index next = 0;
    for (const auto& [first, count] : runs_) {
      part.middleRows(next, count) = whole.middleRows(first, count);
      next += count;
    }
    return part;
  }

  // Returns where each plain column is among all the columns.
  Indices plain_columns() const {
    Indices places;
    for (const auto& [first, count] : runs_) {
      for (Index j = first; j < first + count; ++j) places.push_back(j);
    }
    return places;
  }

  Rows plain;
  std::vector<Categorical> large;

 private:
  std::vector<std::pair<Index, Index>> runs_;  // of plain columns: the first, and how many
};

}  // namespace bayeslin
