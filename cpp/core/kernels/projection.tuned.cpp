#include "core/kernels/projection.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

using namespace simd;

// A tile's sums fill three quarters of the registers.
constexpr Index kTileRows = 3 * kWidth;
constexpr int kPanelWidth = kRegisters / 4;
// Larger tiles need fewer iterations, so each iteration must prefetch more of the next rows.
constexpr int fetches_per_turn(Index columns) { return kWidth == 8 && columns > 4 ? 3 : 1; }

// Multiplies three packs of rows by Count columns, and calls sink(row, column, pack) for each
// result.
template <int Count, class Sink>
BAYESLIN_INLINE void panel_product(const double* in, Index stride, Index rows, Index depth,
                                   const double* panel, Index column, Prefetcher& prefetcher,
                                   Sink& sink) {
  constexpr int kFetches = fetches_per_turn(Count);
  for (Index row = 0; row < rows; row += kTileRows) {
    Pack sums[Count][3];
    BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j)
      sums[j][0] = sums[j][1] = sums[j][2] = splat(panel[j]);
    const double* x = in + row;
    const double* const end = panel + Count * (depth + 1);
    for (const double* b = panel + Count; b < end; b += Count, x += stride) {
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kFetches; ++k) prefetcher.advance();
      const Pack rows_of_x[3] = {load(x), load(x + kWidth), load(x + 2 * kWidth)};
      BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) {
        const Pack factor = splat(b[j]);
        BAYESLIN_UNROLLED_FOR (int i = 0; i < 3; ++i)
          sums[j][i] = fma(rows_of_x[i], factor, sums[j][i]);
      }
    }
    BAYESLIN_UNROLLED_FOR (int i = 0; i < 3; ++i) {
      Pack results[Count];
      BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) results[j] = sums[j][i];
      sink(row + i * kWidth, column, results, Count);
    }
  }
}

// Does the same for any number of columns up to Most.
template <int Most, class... Arguments>
BAYESLIN_INLINE void any_panel_product(Index count, Arguments&&... arguments) {
  if constexpr (Most > 1) {
    if (count < Most) return any_panel_product<Most - 1>(count, arguments...);
  }
  panel_product<Most>(arguments...);
}

}  // namespace

Projection::Projection(const MatrixView& matrix, const VectorView& constant, bool skip_zeros)
    : columns_(matrix.cols()) {
  // The narrow panel comes first, where an upper-triangular matrix is shortest.
  for (Index j = 0, count = (columns_ + kPanelWidth - 1) % kPanelWidth + 1; j < columns_;
       j += count, count = kPanelWidth) {
    const auto part = matrix.middleCols(j, count);
    const auto is_zero = [&](Index i) { return skip_zeros && (part.row(i).array() == 0).all(); };
    Index first = 0, last = matrix.rows();
    while (first < last && is_zero(last - 1)) --last;
    while (first < last && is_zero(first)) ++first;
    panels_.push_back({first, last - first, count, length(values_)});
    for (Index c = 0; c < count; ++c) values_.push_back(constant[j + c]);
    for (Index i = first; i < last; ++i) {
      for (Index c = 0; c < count; ++c) values_.push_back(part(i, c));
    }
  }
}

template <class Sink>
void Projection::run(const Block& in, Upcoming upcoming, Sink sink) const {
  Index fetches = 0;
  for (const Panel& panel : panels_) fetches += panel.rows * fetches_per_turn(panel.columns);
  Prefetcher prefetcher(upcoming.start ? upcoming.start : in.column(0), upcoming.bytes,
                        fetches * (in.rows() / kTileRows));
  const Index stride = in.stride(), rows = in.rows();
  Index column = 0;
  for (const Panel& panel : panels_) {
    const double* x = in.column(panel.first_row);
    const double* b = values_.data() + panel.start;
    any_panel_product<kPanelWidth>(panel.columns, x, stride, rows, panel.rows, b, column,
                                   prefetcher, sink);
    column += panel.columns;
  }
}

void Projection::apply(const Block& in, Block& out, Upcoming upcoming) const {
  double* const to = out.column(0);
  const Index stride = out.stride();
  run(in, upcoming, [=](Index row, Index column, const Pack* results, int count) {
    for (int j = 0; j < count; ++j) store(to + row + (column + j) * stride, results[j]);
  });
  out.resize(in.rows());
}

void Projection::squared_norms(const Block& in, double* out, Upcoming upcoming) const {
  std::fill_n(out, round_up(in.rows(), kTileRows), 0.0);
  run(in, upcoming, [=](Index row, Index, const Pack* results, int count) {
    Pack total = load(out + row);
    for (int j = 0; j < count; ++j) total = fma(results[j], results[j], total);
    store(out + row, total);
  });
}

}  // namespace bayeslin
