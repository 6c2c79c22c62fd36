// Adjacent columns that live in one array, and how their values become doubles.
#pragma once

#include <cstring>
#include <optional>

#include "core/data/sparse.hpp"
#include "core/kernels/prefetch.hpp"

namespace bayeslin {

enum class Dtype { f16, f32, f64, extended, i8, i16, i32, i64, u8, u16, u32, u64 };

struct Expansion;

// Strides are in bytes, and may be zero or negative.
struct Segment {
  const char* data;
  Dtype dtype;
  Index row_stride, column_stride, columns;

  // If this is set, the array is one column of int32 codes, and stands for `columns` columns: 1 in
  // the column that the code names and 0 elsewhere. A negative code names none.
  bool indicators = false;

  // If this is set, there is no array, and the values are this matrix's, from row `skipped` on.
  std::optional<Sparse> sparse = {};
  Index skipped = 0;

  // A row whose code is kTypical has an average level, and its columns hold `typical`. Only
  // forecasts and streams allow such rows: their moments cannot be taken.
  static constexpr Index kTypical = -2;
  const double* typical = nullptr;

  // If this is set, the array holds doubles from which the expansion computes the columns.
  const Expansion* expansion = nullptr;

  bool is_dense() const { return !indicators && !sparse && !expansion; }
  Index code(Index row) const {
    std::int32_t value;
    std::memcpy(&value, data + row * row_stride, sizeof value);
    return value;
  }

  // Writes a rectangle column by column, `stride` doubles apart, each less its entry of `shift`.
  void pack(Index first, Index rows, Index column, Index width, const double* shift, double* out,
            Index stride, Upcoming upcoming) const;

  // For indicators, or an expansion with levels: writes the columns of the row's level, and returns
  // the first of them. A row with no level gets zeros, in the first level's columns.
  Index of_level(Index row, double* out) const;

  // Writes whole rows, `stride` doubles apart.
  void copy(Index first, Index rows, double* out, Index stride) const;
};

}  // namespace bayeslin
