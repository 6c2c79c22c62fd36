#include "rows.hpp"

#include <cstring>

namespace bayeslin {
namespace {

using simd::kWidth;

template <class Value>
BAYESLIN_INLINE double read(const char* at) {
  Value value;
  std::memcpy(static_cast<void*>(&value), at, sizeof value);  // arrays need not be aligned
  return static_cast<double>(value);
}

// Calls visit(Value{}) with the C++ type of `dtype`.
template <class Visit>
void with_type(Dtype dtype, Visit visit) {
  switch (dtype) {
    case Dtype::f16:
      return visit(Eigen::half{});
    case Dtype::f32:
      return visit(float{});
    case Dtype::f64:
      return visit(double{});
    case Dtype::extended:
      return visit(0.0L);
    case Dtype::i8:
      return visit(std::int8_t{});
    case Dtype::i16:
      return visit(std::int16_t{});
    case Dtype::i32:
      return visit(std::int32_t{});
    case Dtype::i64:
      return visit(std::int64_t{});
    case Dtype::u8:
      return visit(std::uint8_t{});
    case Dtype::u16:
      return visit(std::uint16_t{});
    case Dtype::u32:
      return visit(std::uint32_t{});
    case Dtype::u64:
      return visit(std::uint64_t{});
  }
}

// out[i] = the i-th value from `from`, less `shift`.
template <class Value>
BAYESLIN_INLINE void convert(const char* from, Index stride, Index count, double shift,
                             double* __restrict out) {
  if (stride == Index{sizeof(Value)}) {
    for (Index i = 0; i < count; ++i) out[i] = read<Value>(from + i * Index{sizeof(Value)}) - shift;
  } else {
    for (Index i = 0; i < count; ++i) out[i] = read<Value>(from + i * stride) - shift;
  }
}

template <class Value>
BAYESLIN_INLINE simd::Pack load_converted(const char* from) {
  double values[kWidth];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kWidth; ++i)
    values[i] = read<Value>(from + i * Index{sizeof(Value)});
  return simd::load(values);
}

template <class Value>
constexpr int kTileColumns = simd::kLoadsPairs && std::is_same_v<Value, double> ? 2 : kWidth;
constexpr int kTileRows = 8;  // a cache line of each column

// Row-major to column-major, a tile at a time. Needs one whole tile at least: a ragged edge is
// covered by a last tile that overlaps its neighbour.
template <class Value>
void transpose(const char* from, Index row_stride, Index rows, Index columns, const double* shift,
               double* out, Index stride) {
  static constexpr int kColumns = kTileColumns<Value>;
  for (Index next_row = 0; next_row < rows; next_row += kTileRows) {
    const Index i = std::min(next_row, rows - kTileRows);
    const auto tile = [&](Index j) BAYESLIN_INLINE_LAMBDA {
      BAYESLIN_UNROLLED_FOR (int down = 0; down < kTileRows; down += kWidth) {
        const char* corner = from + (i + down) * row_stride + j * Index{sizeof(Value)};
        simd::Square square;
        if constexpr (kColumns < kWidth) {
          simd::load_pair(corner, row_stride, &square[0]);
        } else {
          BAYESLIN_UNROLLED_FOR (int k = 0; k < kWidth; ++k)
            square[k] = load_converted<Value>(corner + k * row_stride);
          square.transpose();
        }
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kColumns; ++k) {
          simd::store(out + (j + k) * stride + i + down,
                      simd::subtract(square[k], simd::splat(shift[j + k])));
        }
      }
    };
    for (Index j = 0; j < columns - kColumns; j += kColumns) tile(j);
    tile(columns - kColumns);
  }
}

// A short run of a column is too short for the processor to see the next one coming.
void prefetch_next_run(const char* from, Index bytes) {
  simd::Prefetcher prefetcher(from, 2 * bytes, 0);
  prefetcher.address += static_cast<std::uintptr_t>(bytes);
  for (Index line = 0; line < bytes / 64 && bytes <= 4096; ++line) prefetcher.advance();
}

void pack_segment(const Segment& segment, Index first, Index rows, Index column, Index columns,
                  const double* shift, double* out, Index stride) {
  if (segment.indicators) {
    for (Index j = 0; j < columns; ++j) std::fill_n(out + j * stride, rows, -shift[j]);
    for (Index i = 0; i < rows; ++i) {
      const Index j = segment.code(first + i) - column;
      if (j >= 0 && j < columns) out[j * stride + i] = 1 - shift[j];
    }
    return;
  }
  const char* from = segment.data + first * segment.row_stride + column * segment.column_stride;
  with_type(segment.dtype, [&](auto value) {
    using Value = decltype(value);
    if (segment.column_stride == Index{sizeof(Value)} && rows >= kTileRows &&
        columns >= kTileColumns<Value>) {
      return transpose<Value>(from, segment.row_stride, rows, columns, shift, out, stride);
    }
    for (Index j = 0; j < columns; ++j) {
      convert<Value>(from + j * segment.column_stride, segment.row_stride, rows, shift[j],
                     out + j * stride);
      if (segment.row_stride == Index{sizeof(Value)})
        prefetch_next_run(from + j * segment.column_stride, rows * segment.row_stride);
    }
  });
}

void copy_segment(const Segment& segment, Index first, Index rows, double* out, Index stride) {
  if (segment.indicators) {
    for (Index i = 0; i < rows; ++i, out += stride) {
      std::fill_n(out, segment.columns, 0.0);
      const Index j = segment.code(first + i);
      if (j >= 0 && j < segment.columns) out[j] = 1;
    }
    return;
  }
  const char* from = segment.data + first * segment.row_stride;
  const Index columns = segment.columns, row_stride = segment.row_stride;
  with_type(segment.dtype, [&](auto value) {
    using Value = decltype(value);
    if (stride == columns && (columns == 1 || row_stride == columns * segment.column_stride)) {
      convert<Value>(from, columns == 1 ? row_stride : segment.column_stride, rows * columns, 0,
                     out);
    } else {
      for (Index i = 0; i < rows; ++i) {
        convert<Value>(from + i * row_stride, segment.column_stride, columns, 0, out + i * stride);
      }
    }
  });
}

}  // namespace

Index Segment::code(Index row) const {
  std::int32_t value;
  std::memcpy(&value, data + row * row_stride, sizeof value);
  return value;
}

Rows Rows::of(const MatrixView& matrix) {
  Rows rows("X", matrix.rows());
  rows.append({reinterpret_cast<const char*>(matrix.data()), Dtype::f64, 8,
               8 * matrix.outerStride(), matrix.cols()});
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
  for (Segment& segment : part.segments_) segment.data += first * segment.row_stride;
  return part;
}

Rows Rows::without_indicators() const {
  Rows numbers(name_, rows_);
  numbers.first_row_ = first_row_;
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

void Rows::describe(std::vector<std::string> labels, Index first_row) {
  labels_ = std::move(labels);
  first_row_ = first_row;
}

std::string Rows::column_label(Index column) const {
  return column < length(labels_) ? "'" + labels_[column] + "'" : std::to_string(column);
}

std::string Rows::place(Index row, Index column) const {
  const std::string text = "row " + std::to_string(first_row_ + row);
  const bool is_vector =
      columns_ == 1 && labels_.empty() && (name_ == "y" || name_ == "sample_weight");
  return is_vector ? text : text + ", column " + column_label(column);
}

void Rows::pack(Index first, Index count, Index first_column, Index width, const double* shift,
                Block& block) const {
  block.resize(count);
  Index start = 0;
  for (const Segment& segment : segments_) {
    const Index from = std::max(start, first_column);
    const Index to = std::min(start + segment.columns, first_column + width);
    if (from < to) {
      pack_segment(segment, first, count, from - start, to - from, shift + from,
                   block.column(from - first_column), block.stride());
    }
    start += segment.columns;
  }
}

void Rows::copy(Index first, Index count, double* out, Index stride) const {
  for (const Segment& segment : segments_) {
    copy_segment(segment, first, count, out, stride);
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
  const bool is_plain = !segment.indicators && segment.dtype == Dtype::f64 &&
                        segment.column_stride == 8 && bits % 8 == 0;
  return is_plain ? reinterpret_cast<const double*>(segment.data) : nullptr;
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
  return part;
}

void Data::weights(Index first, Index count, double* out) const {
  if (weight) {
    weight->copy(first, count, out, 1);
  } else {
    std::fill_n(out, count, 1.0);
  }
}

}  // namespace bayeslin
