#include "core/data/rows.hpp"

#include <algorithm>
#include <utility>

#include "core/base/errors.hpp"

namespace bayeslin {

Rows Rows::of(const MatrixView& matrix) {
  Rows rows("X", matrix.rows());
  rows.append({reinterpret_cast<const char*>(matrix.data()), Dtype::f64, 8,
               8 * matrix.outerStride(), matrix.cols()});
  return rows;
}

Rows Rows::of(const Sparse& matrix) {
  Rows rows("X", matrix.rows);
  rows.append({nullptr, Dtype::f64, 0, 0, matrix.columns, false, matrix});
  return rows;
}

void Rows::append(const Segment& segment) {
  if (segment.columns == 0) return;
  segments_.push_back(segment);
  columns_ += segment.columns;
}

Rows Rows::beside(const Rows& other) const {
  Rows both(name_, rows_);
  for (const Segment& segment : segments_) both.append(segment);
  for (const Segment& segment : other.segments_) both.append(segment);
  return both;
}

Rows Rows::slice(Index first, Index count) const {
  Rows part = *this;
  part.rows_ = count;
  part.first_row_ += first;
  for (Segment& segment : part.segments_) {
    segment.data += first * segment.row_stride;
    segment.skipped += first;
  }
  return part;
}

Rows Rows::with_columns(const Indices& kept) const {
  Rows chosen(name_, rows_);
  Index first = 0, next = 0;
  for (const Segment& segment : segments_) {
    while (next < length(kept) && kept[next] < first + segment.columns) {
      Segment run = segment;
      const Index start = kept[next] - first;
      for (run.columns = 0; next < length(kept) && kept[next] == first + start + run.columns &&
                            start + run.columns < segment.columns;
           ++next)
        ++run.columns;
      if (start < 0 || (!segment.is_dense() && run.columns != segment.columns))
        refuse("these columns cannot be taken apart");
      run.data += start * segment.column_stride;
      chosen.append(run);
    }
    first += segment.columns;
  }
  return chosen;
}

Rows Rows::without_indicators() const {
  Rows numbers(name_, rows_);
  numbers.first_row_ = first_row_;
  numbers.numbers_ = numbers_;
  Index start = 0;
  for (const Segment& segment : segments_) {
    if (!segment.indicators) numbers.append(segment);
    for (Index j = start; j < start + segment.columns && !segment.indicators; ++j) {
      if (j < length(labels_)) numbers.labels_.push_back(labels_[j]);
    }
    start += segment.columns;
  }
  return numbers;
}

Rows Rows::column(Index j) const {
  if (columns_ == 1 && j == 0) return *this;
  Rows one(name_, rows_);
  one.describe({j < length(labels_) ? labels_[j] : std::to_string(j)}, first_row_);
  one.numbers_ = numbers_;
  for (Segment segment : segments_) {
    if (j >= 0 && j < segment.columns && segment.is_dense()) {
      segment.data += j * segment.column_stride;
      segment.columns = 1;
      one.append(segment);
      return one;
    }
    j -= segment.columns;
  }
  refuse(name_, " has no such column");
}

void Rows::describe(std::vector<std::string> labels, Index first_row) {
  labels_ = std::move(labels);
  first_row_ = first_row;
}

std::string Rows::column_label(Index column) const {
  return column < length(labels_) ? "'" + labels_[column] + "'" : std::to_string(column);
}

std::string Rows::place(Index row, Index column) const {
  row += first_row_;
  const std::string text = "row " + std::to_string(numbers_ ? numbers_->at(row) : row);
  const bool is_vector = columns_ == 1 && labels_.empty() &&
                         (name_ == "y" || name_ == "sample_weight" || name_ == "noise_scale");
  return is_vector ? text : text + ", column " + column_label(column);
}

void Rows::pack(Index first, Index count, Index first_column, Index width, const double* shift,
                Block& block, Upcoming upcoming) const {
  block.resize(count);
  Index start = 0;
  for (const Segment& segment : segments_) {
    const Index from = std::max(start, first_column);
    const Index to = std::min(start + segment.columns, first_column + width);
    if (from < to) {
      segment.pack(first, count, from - start, to - from, shift + from,
                   block.column(from - first_column), block.stride(), std::exchange(upcoming, {}));
    }
    start += segment.columns;
  }
}

void Rows::copy(Index first, Index count, double* out, Index stride) const {
  for (const Segment& segment : segments_) {
    segment.copy(first, count, out, stride);
    out += segment.columns;
  }
}

Vector Rows::row(Index i) const {
  Vector values(columns_);
  copy(i, 1, values.data(), columns_);
  return values;
}

Matrix Rows::to_matrix() const {
  Matrix transposed(columns_, rows_);
  copy(0, rows_, transposed.data(), columns_);
  return transposed.transpose();
}

const double* Rows::plain_rows() const {
  if (segments_.size() != 1) return nullptr;
  const Segment& segment = segments_.front();
  const auto bits =
      reinterpret_cast<std::uintptr_t>(segment.data) | std::uintptr_t(segment.row_stride);
  const bool is_plain = segment.is_dense() && segment.dtype == Dtype::f64 &&
                        segment.column_stride == 8 && bits % 8 == 0;
  return is_plain ? reinterpret_cast<const double*>(segment.data) : nullptr;
}

const Sparse* Rows::sparse() const {
  const bool is_whole =
      segments_.size() == 1 && segments_[0].sparse && segments_[0].sparse->rows == rows_;
  return is_whole ? &*segments_[0].sparse : nullptr;
}

bool Rows::has_indicators() const {
  return std::any_of(segments_.begin(), segments_.end(),
                     [](const Segment& segment) { return segment.indicators; });
}

Upcoming Rows::upcoming(Index first, Index count) const {
  count = std::min(count, rows_ - first);
  if (count <= 0 || segments_.empty()) return {};
  const Segment& segment = segments_.front();
  if (segment.row_stride <= 0 || segment.row_stride != segment.columns * segment.column_stride) {
    return {};
  }
  return {segment.data + first * segment.row_stride, count * segment.row_stride};
}

Data Data::slice(Index first, Index count) const {
  Data part{x.slice(first, count), y.slice(first, count), std::nullopt};
  if (weight) part.weight = weight->slice(first, count);
  if (!scaled) return part;
  part.scaled = Scaled{scaled->scale.slice(first, count), std::nullopt, scaled->storage};
  if (scaled->frequency) part.scaled->frequency = scaled->frequency->slice(first, count);
  return part;
}

Vector Data::frequencies() const {
  Vector all = Vector::Ones(rows());
  if (const auto& given = scaled ? scaled->frequency : weight)
    given->copy(0, rows(), all.data(), 1);
  return all;
}

Vector Data::scales() const {
  Vector all = Vector::Ones(rows());
  if (scaled) scaled->scale.copy(0, rows(), all.data(), 1);
  return all;
}

void Data::weights(Index first, Index count, double* out) const {
  if (weight) {
    weight->copy(first, count, out, 1);
  } else {
    std::fill_n(out, count, 1.0);
  }
}

}  // namespace bayeslin
