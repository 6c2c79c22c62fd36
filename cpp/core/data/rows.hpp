// The one input type: borrowed views of the user's data, in whatever dtype and layout it came.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/data/segment.hpp"
#include "core/kernels/block.hpp"

namespace bayeslin {

// The columns of a categorical whose every row has one of its levels.
struct LevelRange {
  Index first, count;
};

// A matrix made of segments side by side. It owns nothing: the arrays must outlive it.
class Rows {
 public:
  Rows() = default;
  Rows(std::string name, Index rows) : name_(std::move(name)), rows_(rows) {}
  static Rows of(const MatrixView& matrix);
  static Rows of(const Sparse& matrix);

  void append(const Segment& segment);
  Rows beside(const Rows& other) const;
  Rows slice(Index first, Index count) const;
  Rows without_indicators() const;
  Rows column(Index j) const;  // of dense rows
  // The columns must be rising, and take all or none of a segment that is not dense.
  Rows with_columns(const Indices& kept) const;

  // Sets the columns' names and the first row's number, for use in error messages.
  void describe(std::vector<std::string> labels, Index first_row);
  // Sets the number of each row in error messages, for rows that were picked from a larger set.
  void renumber(std::shared_ptr<const Indices> numbers) { numbers_ = std::move(numbers); }

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  const std::string& name() const { return name_; }
  const std::vector<Segment>& segments() const { return segments_; }
  std::string column_label(Index column) const;
  std::string place(Index row, Index column) const;

  // Fills `block` with `count` rows from `first`, and its first `width` columns from column
  // `first_column`, each less its entry of `shift`. `shift` is indexed like these rows' columns.
  void pack(Index first, Index count, Index first_column, Index width, const double* shift,
            Block& block, Upcoming upcoming = {}) const;
  void pack(Index first, Index count, const double* shift, Block& block) const {
    pack(first, count, 0, columns_, shift, block);
  }

  // Copies `count` rows from `first` to `out`, row by row, `stride` doubles apart.
  void copy(Index first, Index count, double* out, Index stride) const;
  Vector row(Index i) const;
  Matrix to_matrix() const;

  // Returns the data in place, if it is one array of aligned doubles with no gaps along a row.
  const double* plain_rows() const;
  Index plain_stride() const { return segments_.front().row_stride / 8; }

  // Returns the sparse matrix, if these rows are exactly the whole of one.
  const Sparse* sparse() const;
  bool has_indicators() const;

  Upcoming upcoming(Index first, Index count) const;

 private:
  std::string name_;
  std::vector<std::string> labels_;
  std::shared_ptr<const Indices> numbers_;
  std::vector<Segment> segments_;
  Index rows_ = 0, columns_ = 0, first_row_ = 0;
};

// Features, targets and frequency weights, with the same number of rows.
struct Data {
  Rows x, y;
  std::optional<Rows> weight;

  // If the noise of a row is s times the usual, `weight` holds its frequency over s². That is right
  // for every sum but the count of rows. data/scales.hpp makes these.
  struct Scaled {
    Rows scale;
    std::optional<Rows> frequency;
    std::shared_ptr<const Matrix> storage;  // of `weight` and `scale`
  };
  std::optional<Scaled> scaled = {};

  Index rows() const { return x.rows(); }
  Data slice(Index first, Index count) const;

  // Copies weights to `out`, or ones if there are none. Does not check them.
  void weights(Index first, Index count, double* out) const;
  // These return the frequency weights before scaling, and the noise scales. Each is all ones if it
  // was not given.
  Vector frequencies() const;
  Vector scales() const;

  Data of_target(Index t) const { return {x, y.column(t), weight, scaled}; }
};

}  // namespace bayeslin
