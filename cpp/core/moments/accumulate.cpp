// The rows are cut into chunks whose size depends on the shape alone. Each chunk is shifted by a
// guess at its mean, and a column of ones beside it measures how far off the guess was. Bad values
// need no test of their own: they make the sums NaN or infinite, and are looked for only then.
#include "core/moments/accumulate.hpp"

#include <memory>

#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/cross_products.hpp"
#include "core/kernels/householder.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/indicators.hpp"
#include "core/moments/thin_columns.hpp"

namespace bayeslin {
namespace {

constexpr Index kBlockRows = 192, kTallBlockRows = 288;  // the taller for many columns
// With so few columns, a whole chunk is done before another thread has to wait for it.
constexpr Index kFewColumns = 64;
constexpr Index kManyColumns = 160;      // a block of more outgrows the second-level cache
constexpr Index kVeryManyColumns = 720;  // with more, a matrix for each thread is too much memory

// Rows of [X, y, 1], shifted, and scaled by the roots of their weights.
class Chunk {
 public:
  Chunk(const Data& data, const Rows& joined, Index first, Index count)
      : data_(data), joined_(joined), first_(first), count_(count) {
    weight = double(count);
    double heaviest = 1;
    if (data.weight) {
      const bool is_plain = data.weight->plain_rows() && data.weight->plain_stride() == 1;
      if (!is_plain) data.weights(first, count, (copied_ = Vector(count)).data());
      weights_ = is_plain ? data.weight->plain_rows() + first : copied_.data();
      const Extent extent = extent_of(weights_, count);
      weight = extent.sum;
      heaviest = extent.largest;
      if (!(weight <= kLargestValue) || extent.least < 0) check();
    }
    if (weight > 0) guess_mean(heaviest);
  }

  Index rows() const { return count_; }
  Index columns() const { return joined_.columns(); }
  void check() const { check_rows(data_, first_, count_); }
  Upcoming upcoming(Index row, Index count) const { return joined_.upcoming(first_ + row, count); }

  const double* weights() const { return weights_; }  // null if there are none

  // Fills `block` from this row and column on, with no regard to weights. The ones are column
  // columns().
  void pack_unweighted(Index row, Index count, Index column, Block& block,
                       Upcoming upcoming = {}) const {
    const Index width = std::min(block.columns(), columns() - column);
    joined_.pack(first_ + row, count, column, width, shift.data(), block, upcoming);
    if (width < block.columns()) std::fill_n(block.column(width), count, 1.0);
  }

  void pack(Index row, Index count, Index column, Block& block, Upcoming upcoming = {}) const {
    pack_unweighted(row, count, column, block, upcoming);
    double roots[kTallBlockRows];
    for (Index done = 0; weights_ && done < count; done += kTallBlockRows) {
      const Index part = std::min(kTallBlockRows, count - done);
      square_roots(weights_ + row + done, part, roots);
      for (Index j = 0; j < block.columns(); ++j) multiply_by(roots, part, block.column(j) + done);
    }
  }

  // Returns the columns among `candidates` that are not all zero.
  Indices varying(const Indices& candidates) const {
    Indices found;
    Block block(count_, 1);
    for (const Index j : candidates) {
      pack(0, count_, j, block);
      if ((block.view().array() != 0).any()) found.push_back(j);
    }
    return found;
  }

  double weight;
  Vector shift;

 private:
  // The guess is one of the heaviest rows, plus the mean difference of a few other rows from it.
  // That is exact for a constant column.
  void guess_mean(double heaviest) {
    constexpr Index kSamples = 12;
    Index anchor = 0;
    while (weights_ && !(2 * weights_[anchor] > heaviest)) ++anchor;
    double total = weights_ ? weights_[anchor] : 1;
    shift = joined_.row(first_ + anchor);
    Vector sum = Vector::Zero(columns()), row(columns());
    for (Index i = count_ - 1; i > 0; i -= count_ / kSamples + 1) {
      const double row_weight = weights_ ? weights_[i] : 1;
      joined_.copy(first_ + i, 1, row.data(), columns());
      sum += row_weight * (row - shift);
      total += row_weight;
    }
    shift += sum / total;
  }

  const Data& data_;
  const Rows& joined_;
  Index first_, count_;
  Vector copied_;
  const double* weights_ = nullptr;
};

// Splits the prefetching of the next block, to keep memory busy all the time. Packing, which is
// much of the work on few columns, fetches its share, and the products fetch the rest.
std::pair<Upcoming, Upcoming> share_out(Upcoming next, Index columns) {
  // Packing and the products take equally long at this many columns.
  constexpr Index kEvenAt = 8;
  const Index early = next.bytes * kEvenAt / (kEvenAt + columns);
  if (!next.start) return {};
  return {{next.start, early}, {static_cast<const char*>(next.start) + early, next.bytes - early}};
}

// Threads share a chunk's columns in pairs of panels. Each pair packs its own rows, so there are as
// few panels as give every thread work. No entry's bits depend on where the panels are cut.
Index panel_width(Index size, int threads) {
  if (threads == 1 && size <= kVeryManyColumns) return size;
  const Index for_threads = static_cast<Index>(std::ceil(std::sqrt(2.0 * threads)));
  const Index panels = round_up(std::max(for_threads, ceil_divide(size, kVeryManyColumns)), 2);
  return round_up(std::max<Index>(ceil_divide(size, panels), 48), 12);
}

// Returns the upper triangle of the chunk's cross-products, in a matrix with spare rows.
Matrix cross_products(const Chunk& chunk, int threads) {
  const Index size = chunk.columns() + 1;
  const Index width = panel_width(size, threads), panels = ceil_divide(size, width);
  const Index capacity = std::min(size > kManyColumns ? kTallBlockRows : kBlockRows, chunk.rows());
  Matrix sums = Matrix::Zero(round_up(size, 4), size);
  parallel_for(panels * panels, double(chunk.rows()) * square(double(size)), [&](Index task) {
    // The pairs on the diagonal are half the work, and come last.
    const Index apart = panels - 1 - task / panels;
    const Index i = task % panels * width, j = i + apart * width;
    if (j >= size) return;
    Block left(capacity, std::min(width, size - i));
    Block right(capacity, i == j ? 0 : std::min(width, size - j));
    for (Index row = 0; row < chunk.rows(); row += capacity) {
      const Index count = std::min(capacity, chunk.rows() - row);
      if (size > kFewColumns) poll_interrupt();
      const auto [early, late] =
          share_out(size > kManyColumns ? Upcoming{} : chunk.upcoming(row + count, capacity), size);
      if (chunk.weights() && size <= kWeightedColumns && count % kPerCacheLine == 0) {
        chunk.pack_unweighted(row, count, 0, left, early);
        add_weighted_cross_products(left, chunk.weights() + row, sums.data(), sums.rows(), late);
        continue;
      }
      chunk.pack(row, count, i, left, early);
      if (i != j) chunk.pack(row, count, j, right);
      add_cross_products(left, i == j ? left : right, &sums(i, j), sums.rows(), late);
    }
  });
  return sums;
}

// The fill functions set the second moments and the mean's offset from the shift. They return the
// sums of squares about the shift.
Vector fill_plain(const Chunk& chunk, int threads, Moments& moments) {
  const Index size = chunk.columns();
  const Matrix sums = cross_products(chunk, threads);
  moments.mean.offset = sums.col(size).head(size) / chunk.weight;
  moments.second_moments.resize(size, size);
  Indices empty;
  for (Index j = 0; j < size; ++j) {
    moments.second_moments.col(j).head(j + 1) =
        sums.col(j).head(j + 1) - sums(j, size) * moments.mean.offset.head(j + 1);
    if (sums(j, j) == 0) empty.push_back(j);
    if (moments.second_moments(j, j) < 0) moments.second_moments(j, j) = 0;
  }
  copy_upper_to_lower(moments.second_moments);
  if (!empty.empty()) {
    for (const Index j : chunk.varying(empty)) moments.second_moments(j, j) = kTraceOfScatter;
  }
  return sums.diagonal().head(size);
}

Vector fill_wide(const Chunk& chunk, Moments& moments) {
  constexpr Index kPanel = 128;
  const Index rows = chunk.rows(), size = chunk.columns();
  Block ones(rows, 1);
  chunk.pack(0, rows, size, ones);
  Vector squares(size);
  moments.mean.offset.resize(size);
  moments.second_moments.resize(rows, size);
  parallel_for(ceil_divide(size, kPanel), 30.0 * double(rows * size), [&](Index panel) {
    const Index first = panel * kPanel;
    Block block(rows, std::min(kPanel, size - first));
    chunk.pack(0, rows, first, block);
    for (Index j = first; j < first + block.columns(); ++j) {
      double* const column = block.column(j - first);
      squares[j] = squared_norm(column, rows);
      moments.mean.offset[j] = dot(column, ones.column(0), rows) / chunk.weight;
      add_multiple(-moments.mean.offset[j], ones.column(0), rows, column);
      std::copy_n(column, rows, &moments.second_moments(0, j));
    }
  });
  return squares;
}

Vector fill_precise(const Chunk& chunk, Moments& moments) {
  if (chunk.rows() < moments.full_height()) return fill_wide(chunk, moments);
  // Each block is centred on its own mean, and an extra row carries that mean's distance from the
  // mean of the blocks before it.
  const Index size = chunk.columns();
  const Index capacity = Block::rows_within(kSecondLevelBytes, size, kBlockRows) - 1;
  Block block(capacity + 1, size + 1);
  Vector offset = Vector::Zero(size), squares = Vector::Zero(size);
  Matrix root = Matrix::Zero(moments.full_height(), size);
  double seen = 0;
  for (Index row = 0; row < chunk.rows(); row += capacity) {
    const Index count = std::min(capacity, chunk.rows() - row);
    poll_interrupt();
    chunk.pack(row, count, 0, block);
    const Vector ones = block.view().col(size);
    const double weight = ones.squaredNorm();
    block.resize(count + 1);
    for (Index j = 0; j < size; ++j) {
      double* const column = block.column(j);
      squares[j] += squared_norm(column, count);
      const double mean = weight > 0 ? dot(column, ones.data(), count) / weight : 0;
      const double share = weight > 0 ? weight / (seen + weight) : 0;
      add_multiple(-mean, ones.data(), count, column);
      block.column(j)[count] = std::sqrt(seen * share) * (mean - offset[j]);
      offset[j] += share * (mean - offset[j]);
    }
    seen += weight;
    absorb_block(root, block);
  }
  moments.mean.offset = offset;
  moments.second_moments = std::move(root);
  return squares;
}

Moments chunk_moments(const Data& data, const Rows& joined, Index first, Index count,
                      const Moments& kind, int threads) {
  const bool precise = kind.precise;
  Chunk chunk(data, joined, first, count);
  Moments moments{data.x.columns(),  data.y.columns(), count, chunk.weight, {}, precise, {},
                  kind.targets_apart};
  if (chunk.weight == 0) {
    chunk.check();
    return moments;
  }
  for (int attempt = 0;; ++attempt) {
    moments.mean.origin = chunk.shift;
    const Vector squares =
        precise ? fill_precise(chunk, moments) : fill_plain(chunk, threads, moments);
    if (!((squares + chunk.shift.cwiseAbs2()).array() < 0.25 * square(kLargestValue)).all()) {
      chunk.check();
    }
    const Vector lost = chunk.weight * moments.mean.offset.cwiseAbs2();
    moments.mean.move(Vector::Zero(chunk.columns()));
    moments.require_finite();
    // An outlier among the samples makes a poor guess, and centring then cancels digits.
    constexpr double kBearableLoss = 0.95;  // of the sum of squares: a little over one digit
    if (attempt == 2 || (lost.array() <= kBearableLoss * squares.array()).all()) return moments;
    chunk.shift = moments.mean.origin;
  }
}

Index chunk_rows(Index rows, Index columns, bool precise) {
  constexpr Index kLeastProducts = 500'000;                       // to repay a task
  constexpr Index kLongChunk = 1 << 14, kLongestChunk = 1 << 16;  // longer sums round more
  if (precise ? rows < columns : columns >= kVeryManyColumns) {
    return precise ? rows : kLongestChunk;
  }
  // A chunk has enough rows to repay a merge. Where the data allows, there are also enough chunks
  // to share evenly among threads.
  const Index least = std::max(precise ? 8 * columns : std::max(16 * columns, 4 * kBlockRows),
                               kLeastProducts / (columns * columns));
  const Index wanted = std::clamp(rows / 16, least, std::max(least, kLongChunk));
  const Index chunks = rows <= 2 * least ? 1 + (rows > least) : round_up(rows / wanted, 2);
  return ceil_divide(rows, chunks);
}

Moments accumulate_blocks(const Data& data, bool precise, bool targets_apart) {
  const Rows joined = data.x.beside(data.y);
  const Index rows = data.rows(), columns = joined.columns();
  const Moments kind{data.x.columns(), data.y.columns(), 0, 0, {}, precise, {}, targets_apart};
  const auto empty = [&] {
    Moments moments = Moments::empty(kind.features, kind.targets, precise);
    moments.targets_apart = targets_apart;
    return moments;
  };
  kind.require_room(precise ? std::min(rows, kind.full_height()) : columns);
  if (rows == 0) return empty();

  const Index step = chunk_rows(rows, kind.full_height() + (columns == 0), precise);
  const Index chunks = ceil_divide(rows, step);
  const int threads = thread_count();
  const bool shares_panels =
      !precise && columns > kManyColumns && (columns >= kVeryManyColumns || chunks < threads);
  const double flops = shares_panels ? 0 : double(rows) * square(double(columns + 8));
  Moments total = kind;
  parallel_in_order(chunks, flops, [&](Index i) {
    auto part = std::make_shared<Moments>(chunk_moments(data, joined, i * step,
                                                        std::min(step, rows - i * step), kind,
                                                        shares_panels ? threads : 1));
    return [&total, part] {
      if (total.weight > 0) return total.merge(*part);
      total = std::move(*part);
    };
  });
  if (total.weight == 0) total = empty();
  total.rows = rows;
  return total;
}

Moments accumulate_numbers(const Data& data, bool precise, bool targets_apart) {
  if (precise || !data.x.sparse() || !data.x.sparse()->by_rows)
    return accumulate_blocks(data, precise, targets_apart);
  const ThinColumns thin(data);
  return thin.joined_to(accumulate_blocks(thin.others(), false, false));
}

// A number or a curve for each level is sparse, so a few megabytes at a time are copied as that.
Moments accumulate_by_level(const Data& data) {
  constexpr Index kEntriesAtOnce = 1 << 20;
  const Index d = data.x.columns();
  const Index step = std::max(kEntriesAtOnce, d * d) / SparseCopy::entries_in_row(data.x);
  Moments total;
  for (Index first = 0; first < data.rows(); first += step) {
    const Data part = data.slice(first, std::min(step, data.rows() - first));
    const SparseCopy copy(part.x);
    if (!(Numbers(copy.matrix().values, copy.matrix().non_zeros()).squaredNorm() < kLargestSquare))
      check_rows(part, 0, part.rows());
    Moments found =
        accumulate_numbers({Rows::of(copy.matrix()), part.y, part.weight}, false, false);
    if (first > 0) total.merge(found);
    if (first == 0) total = std::move(found);
  }
  return total;
}

}  // namespace

Moments accumulate_at_once(const Data& data, bool precise) {
  if (precise || data.x.has_indicators() || data.x.sparse() || is_mostly_by_level(data.x) ||
      data.scaled)
    return accumulate(data, precise);
  const Moments kind = {data.x.columns(), data.y.columns(), 0, 0, {}, false, {}};
  Moments found = chunk_moments(data, data.x.beside(data.y), 0, data.rows(), kind, 1);
  return found.weight > 0 ? std::move(found) : accumulate(data, precise);
}

Moments accumulate(const Data& data, bool precise, bool targets_apart) {
  precise = precise || targets_apart;
  const bool counts_levels = !precise && data.x.has_indicators();
  const Data numbers{counts_levels ? data.x.without_indicators() : data.x, data.y, data.weight};
  const bool is_by_level = !precise && data.rows() > 0 && is_mostly_by_level(numbers.x);
  Moments moments =
      is_by_level ? accumulate_by_level(data) : accumulate_numbers(numbers, precise, targets_apart);
  if (counts_levels && !is_by_level) moments = with_indicators(moments, data);
  if (moments.weight > 0) moments.scaling = Scaling::of(data);
  return moments;
}

}  // namespace bayeslin
