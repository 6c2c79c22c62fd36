// The user's arrays, a few checked rows at a time.
#pragma once

#include <cstdint>

#include "core/data/rows.hpp"
#include "core/stream/matcher.hpp"
#include "core/stream/rows.hpp"

namespace bayeslin {

// Times as numpy holds them: a count of ticks for each row.
struct Times {
  static constexpr std::int64_t kMissing = std::numeric_limits<std::int64_t>::min();

  const std::int64_t* ticks = nullptr;
  std::int64_t ticks_a_second = 1;  // it divides 10⁹

  Instant operator[](Index i) const {
    return {double(ticks[i] / ticks_a_second),
            double(ticks[i] % ticks_a_second) * (1e9 / double(ticks_a_second))};
  }
};

// How long a label stays unknown. At most one of the two is above zero.
struct Delay {
  Index rows = 0;
  double nanoseconds = 0;

  bool is_none() const { return rows == 0 && nanoseconds == 0; }
};

struct Feed {
  Data data;
  std::optional<Rows> scales = {};
  Times times = {};
  Delay delay = {};
  Indices indicators = {};  // see CheckedRows
};

// Some of a feed's rows, and its columns that a stream has by then; or with none listed, all.
struct Stage {
  Index first, count;
  Indices columns = {};
};

// The conditions that a row must meet for a stream to take it.
struct RowRules {
  Index features = 0;
  double largest_value = 0;
  bool skips_missing = false;
  const Matcher* family = nullptr;  // which y must suit, if there is one

  Index stride() const;
  // `precision` is the largest among the rows whose values these are.
  bool accepts(const double* x, Index size, double y, double precision) const;
  // Gives no weight to a row with a gap, if those are skipped. Returns true if the gap was in x.
  bool fill_gaps(double* x, double& y, double& weight) const;
};

// Returns the square of a noise scale, or refuses it. A negative `row` is left out of the error.
double spread_of(double scale, Index row);
[[noreturn]] void refuse_time_order(Index row, const char* whose);

class RowReader {
 public:
  RowReader(const Feed& feed, const RowRules& rules, Index most_rows, Indices columns = {});

  // The rows stay valid until the next call. The order of their times is left for the caller to
  // check.
  CheckedRows read(Index first, Index count);

 private:
  // Copies some of the rows that `read` was asked for. Returns false if they need a closer look.
  bool read_piece(Index first, Index at, Index count, bool is_in_place);
  void check_each(Index first, CheckedRows& rows);

  const Feed& feed_;
  RowRules rules_;
  Indices columns_;
  Buffer wide_, x_, y_, weights_, spreads_;
  std::vector<Instant> times_;
  std::vector<char> blanks_;
};

}  // namespace bayeslin
