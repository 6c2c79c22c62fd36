// Rows with their large categoricals set apart, so that work on a row need not grow with the
// levels.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

struct SplitRows {
  // Below this, a categorical's indicators are as quick to multiply as its levels are to look up.
  static constexpr Index kManyLevels = 32;

  struct Categorical {
    Segment codes;
    Index first;  // its first column

    // The level of a row, or the number of levels if it has none, and one more if it is typical.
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

  // Of a matrix with a row for each column of the whole, the rows of the plain columns.
  Matrix plain_part(const MatrixView& whole) const {
    Matrix part(plain.columns(), whole.cols());
    Index next = 0;
    for (const auto& [first, count] : runs_) {
      part.middleRows(next, count) = whole.middleRows(first, count);
      next += count;
    }
    return part;
  }

  Rows plain;
  std::vector<Categorical> large;

 private:
  std::vector<std::pair<Index, Index>> runs_;  // of plain columns: the first, and how many
};

}  // namespace bayeslin
