#include "core/data/segment.hpp"

#include "core/data/expansion.hpp"
#include "core/kernels/prefetch.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

template <class Value>
BAYESLIN_INLINE double read_value(const char* at) {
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
    for (Index i = 0; i < count; ++i)
      out[i] = read_value<Value>(from + i * Index{sizeof(Value)}) - shift;
  } else {
    for (Index i = 0; i < count; ++i) out[i] = read_value<Value>(from + i * stride) - shift;
  }
}

// Doubles are transposed in pairs of columns. Other types are converted in squares of this side.
constexpr int kSquareSide = std::min(simd::kWidth, 4);
template <class Value>
constexpr int kTransposedColumns = std::is_same_v<Value, double> ? 2 : kSquareSide;
constexpr int kTransposedRows = kPerCacheLine;

// Types that the processor converts a vector at a time.
template <class Value>
constexpr bool kIsCommon =
    !std::is_same_v<Value, Eigen::half> && !std::is_same_v<Value, long double>;

template <class Value>
BAYESLIN_INLINE simd::PackOf<kSquareSide> load_converted(const char* from) {
  double values[kSquareSide];
  BAYESLIN_UNROLLED_FOR (int i = 0; i < kSquareSide; ++i)
    values[i] = read_value<Value>(from + i * Index{sizeof(Value)});
  return simd::load<kSquareSide>(values);
}

// Row-major to column-major, a tile at a time. Needs one whole tile at least: a ragged edge is
// covered by a last tile that overlaps its neighbour.
template <class Value>
void transpose_rows(const char* from, Index row_stride, Index rows, Index columns,
                    const double* shift, double* out, Index stride, Upcoming upcoming) {
  static constexpr int kColumns = kTransposedColumns<Value>;
  static constexpr int kLanes = std::is_same_v<Value, double> ? simd::kWidth : kSquareSide;
  // The hardware prefetcher cannot follow eight long rows at once, so the next eight are fetched
  // explicitly.
  constexpr Index kLongRow = 1024;  // bytes
  const bool is_long = columns * Index{sizeof(Value)} >= kLongRow && !upcoming.start;
  Prefetcher ahead(upcoming.start ? upcoming.start : from, upcoming.bytes,
                   rows / kTransposedRows * ceil_divide(columns, kColumns));
  for (Index next_row = 0; next_row < rows; next_row += kTransposedRows) {
    const Index i = std::min(next_row, rows - kTransposedRows);
    const auto tile = [&](Index j) BAYESLIN_INLINE_LAMBDA {
      ahead.advance();
      if (is_long && j * Index{sizeof(Value)} % kCacheLine == 0) {
        Prefetcher below(from + i * row_stride + j * Index{sizeof(Value)}, 0, 0);
        below.step = static_cast<std::uintptr_t>(row_stride);
        below.address += kTransposedRows * below.step;
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kTransposedRows; ++k) below.advance();
      }
      BAYESLIN_UNROLLED_FOR (int down = 0; down < kTransposedRows; down += kLanes) {
        const char* corner = from + (i + down) * row_stride + j * Index{sizeof(Value)};
        simd::PackOf<kLanes> packs[kColumns];
        if constexpr (std::is_same_v<Value, double>) {
          simd::load_pair(corner, row_stride, packs);
        } else {
          BAYESLIN_UNROLLED_FOR (int k = 0; k < kLanes; ++k)
            packs[k] = load_converted<Value>(corner + k * row_stride);
          simd::transpose(packs);
        }
        BAYESLIN_UNROLLED_FOR (int k = 0; k < kColumns; ++k) {
          simd::store(out + (j + k) * stride + i + down,
                      simd::subtract(packs[k], simd::splat<kLanes>(shift[j + k])));
        }
      }
    };
    for (Index j = 0; j < columns - kColumns; j += kColumns) tile(j);
    tile(columns - kColumns);
  }
}

// The hardware prefetcher cannot predict the next run of a column when the runs are short.
void prefetch_next_run(const char* from, Index bytes) {
  constexpr Index kPage = 4096;
  Prefetcher prefetcher(from, 2 * bytes, 0);
  prefetcher.address += static_cast<std::uintptr_t>(bytes);
  for (Index line = 0; line < bytes / kCacheLine && bytes <= kPage; ++line) prefetcher.advance();
}

// Calls visit(i, j, value) for what is not zero in a rectangle of a segment that is not dense.
template <class Visit>
void for_non_zeros(const Segment& segment, Index first, Index rows, Index column, Index width,
                   Visit visit) {
  if (segment.sparse)
    return segment.sparse->for_each_within(segment.skipped + first, rows, column, width, visit);
  for (Index i = 0; i < rows; ++i) {
    const Index code = segment.code(first + i);
    if (code >= column && code < column + width) {
      visit(i, code - column, 1.0);
    } else if (code == Segment::kTypical && segment.typical) {
      for (Index j = 0; j < width; ++j) visit(i, j, segment.typical[column + j]);
    }
  }
}

double entry_of(const Segment& segment, Index row, Index column) {
  double value;
  std::memcpy(&value, segment.data + row * segment.row_stride + column * segment.column_stride, 8);
  return value;
}

// Writes one row's set of columns, and returns the first of them, or -1 if it has none.
Index expand_row(const Expansion& expansion, const Segment& segment, Index row, double* out) {
  const double code = expansion.levels > 0 ? entry_of(segment, row, expansion.inputs() - 1) : 0;
  if (!(code >= 0 && code < double(std::max<Index>(expansion.levels, 1)))) return -1;
  const Index variables = length(expansion.splines), width = expansion.width();
  if (variables == 2) {
    double first[Spline::kMostKnots], second[Spline::kMostKnots];
    expansion.splines[0].evaluate(entry_of(segment, row, 0), first);
    expansion.splines[1].evaluate(entry_of(segment, row, 1), second);
    for (Index j = 0; j < width; ++j)
      out[j] = first[expansion.pairs[j].first] * second[expansion.pairs[j].second];
  } else if (variables == 1) {
    expansion.splines[0].evaluate(entry_of(segment, row, 0), out);
  } else {
    *out = 1;
  }
  if (expansion.is_scaled) {
    const double multiplier = entry_of(segment, row, variables);
    for (Index j = 0; j < width; ++j) out[j] *= multiplier;
  }
  return Index(code) * width;
}

constexpr Index kExpandedRows = 24;

// Writes some functions of one of the splines at up to kExpandedRows rows, as Segment::pack does.
void pack_spline(const Segment& segment, Index variable, Index first, Index rows, Index column,
                 Index count, const double* shift, double* out, Index stride) {
  const Spline& spline = segment.expansion->splines[variable];
  const Index padded = spline.padded_width();
  alignas(kCacheLine) double values[kExpandedRows * Spline::kMostKnots];
  for (Index i = 0; i < rows; ++i)
    spline.evaluate(entry_of(segment, first + i, variable), values + i * padded);
  const Segment dense{reinterpret_cast<const char*>(values), Dtype::f64, 8 * padded, 8,
                      spline.width()};
  dense.pack(0, rows, column, count, shift, out, stride, {});
}

// The same for a surface or a curve with multipliers, whose columns are products of two others.
void pack_products(const Segment& segment, Index first, Index rows, Index column, Index count,
                   const double* shift, double* out, Index stride) {
  static const double kNoShift[Spline::kMostKnots] = {};
  const Expansion& expansion = *segment.expansion;
  const Index variables = length(expansion.splines);
  alignas(kCacheLine) double factors[2][kExpandedRows * Spline::kMostKnots];
  for (Index v = 0; v < variables; ++v) {
    pack_spline(segment, v, first, rows, 0, expansion.splines[v].width(), kNoShift, factors[v],
                kExpandedRows);
  }
  double multipliers[kExpandedRows];
  for (Index i = 0; i < rows; ++i)
    multipliers[i] = expansion.is_scaled ? entry_of(segment, first + i, variables) : 1;
  if (variables == 1) std::fill_n(factors[1], rows, 1.0);
  for (Index j = 0; j < count; ++j) {
    const auto [a, b] =
        variables == 2 ? expansion.pairs[column + j] : std::pair(column + j, Index(0));
    const double *left = factors[0] + a * kExpandedRows, *right = factors[1] + b * kExpandedRows;
    double* __restrict to = out + j * stride;
    for (Index i = 0; i < rows; ++i) to[i] = left[i] * right[i] * multipliers[i] - shift[j];
  }
}

void pack_expanded(const Segment& segment, Index first, Index rows, Index column, Index count,
                   const double* shift, double* out, Index stride) {
  const Expansion& expansion = *segment.expansion;
  if (expansion.levels == 0 && !expansion.splines.empty()) {
    for (Index done = 0; done < rows; done += kExpandedRows) {
      const Index part = std::min(kExpandedRows, rows - done);
      if (expansion.inputs() == 1) {
        pack_spline(segment, 0, first + done, part, column, count, shift, out + done, stride);
      } else {
        pack_products(segment, first + done, part, column, count, shift, out + done, stride);
      }
    }
    return;
  }
  double values[Expansion::kMostWidth];
  for (Index j = 0; j < count; ++j) std::fill_n(out + j * stride, rows, -shift[j]);
  for (Index i = 0; i < rows; ++i) {
    const Index set_start = expand_row(expansion, segment, first + i, values),
                start = set_start - column;
    if (set_start < 0) continue;
    for (Index j = std::max<Index>(start, 0); j < std::min(start + expansion.width(), count); ++j)
      out[j * stride + i] = values[j - start] - shift[j];
  }
}

void copy_expanded(const Segment& segment, Index first, Index rows, double* out, Index stride) {
  const Expansion& expansion = *segment.expansion;
  double values[Expansion::kMostWidth];
  for (Index i = 0; i < rows; ++i) {
    if (expansion.levels > 0) std::fill_n(out + i * stride, expansion.columns(), 0.0);
    const Index start = expand_row(expansion, segment, first + i, values);
    if (start >= 0) std::copy_n(values, expansion.width(), out + i * stride + start);
  }
}

void copy_short_rows(const char* from, Index apart, Index rows, Index columns, double* out,
                     Index stride) {
  simd::with_row_width(columns, [=](auto width) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < width; ++j)
        out[i * stride + j] = read_value<double>(from + i * apart + 8 * j);
    }
  });
}

}  // namespace

void Segment::pack(Index first, Index rows, Index column, Index width, const double* shift,
                   double* out, Index stride, Upcoming upcoming) const {
  if (expansion) return pack_expanded(*this, first, rows, column, width, shift, out, stride);
  if (!is_dense()) {
    for (Index j = 0; j < width; ++j) std::fill_n(out + j * stride, rows, -shift[j]);
    return for_non_zeros(*this, first, rows, column, width, [&](Index i, Index j, double value) {
      out[j * stride + i] = value - shift[j];
    });
  }
  const char* from = data + first * row_stride + column * column_stride;
  with_type(dtype, [&](auto value) {
    using Value = decltype(value);
    if constexpr (kIsCommon<Value>) {
      if (column_stride == Index{sizeof(Value)} && rows >= kTransposedRows &&
          width >= kTransposedColumns<Value>)
        return transpose_rows<Value>(from, row_stride, rows, width, shift, out, stride, upcoming);
    }
    for (Index j = 0; j < width; ++j) {
      convert<Value>(from + j * column_stride, row_stride, rows, shift[j], out + j * stride);
      if (row_stride == Index{sizeof(Value)})
        prefetch_next_run(from + j * column_stride, rows * row_stride);
    }
  });
}

Index Segment::of_level(Index row, double* out) const {
  if (indicators) {
    *out = code(row) >= 0 && code(row) < columns;
    return *out > 0 ? code(row) : 0;
  }
  double values[Expansion::kMostWidth];
  const Index start = expand_row(*expansion, *this, row, values);
  for (Index j = 0; j < expansion->width(); ++j) out[j] = start < 0 ? 0 : values[j];
  return std::max<Index>(start, 0);
}

void Segment::copy(Index first, Index rows, double* out, Index stride) const {
  if (expansion) return copy_expanded(*this, first, rows, out, stride);
  if (!is_dense()) {
    for (Index i = 0; i < rows; ++i) std::fill_n(out + i * stride, columns, 0.0);
    return for_non_zeros(*this, first, rows, 0, columns,
                         [&](Index i, Index j, double value) { out[i * stride + j] = value; });
  }
  const char* from = data + first * row_stride;
  if (dtype == Dtype::f64 && (columns == 1 || column_stride == 8) && columns <= kPerCacheLine &&
      stride > columns)
    return copy_short_rows(from, row_stride, rows, columns, out, stride);
  const bool is_one_run =
      stride == columns && (columns == 1 || row_stride == columns * column_stride);
  const Index runs = is_one_run ? 1 : rows, count = is_one_run ? rows * columns : columns;
  const Index step = is_one_run && columns == 1 ? row_stride : column_stride, apart = row_stride;
  with_type(dtype, [&](auto value) {
    for (Index i = 0; i < runs; ++i)
      convert<decltype(value)>(from + i * apart, step, count, 0, out + i * stride);
  });
}

}  // namespace bayeslin
