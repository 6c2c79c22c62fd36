// Threads share the columns, and each sum takes its terms in the order of the rows, so the bits do
// not depend on the thread count. A long plain sum would round far more than the dense pass does.
// So a running sum is flushed into its total, with no rounding error, whenever it has grown to the
// size of about kTermsAtOnce terms.
#include "core/moments/thin_columns.hpp"

#include "core/data/pass.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

constexpr Index kTermsAtOnce = 32;
constexpr Index kSparseRowsAtOnce = 256;
constexpr double kThinShare = 1.0 / 8;  // with more non-zeros, the dense kernels are quicker too

// Moves all that it can of `recent` into `total`, and leaves their sum exactly as it was.
BAYESLIN_INLINE void flush_sum(double& recent, double& total) {
  const TwoDoubles sum = exact_sum(total, recent);
  total = sum.high;
  recent = sum.low;
}

// Calls visit(first row, count, weights) for each block of rows.
template <class Visit>
void for_weighted_rows(const Data& data, Visit visit) {
  double weights[kSparseRowsAtOnce];
  for (Index first = 0; first < data.rows(); first += kSparseRowsAtOnce) {
    const Index count = std::min(kSparseRowsAtOnce, data.rows() - first);
    poll_interrupt();
    data.weights(first, count, weights);
    visit(first, count, weights);
  }
}

// Rough sums over each column's non-zeros. The last column of `sums` is for the rows themselves.
struct Census {
  enum { kCount, kWeight, kSquares, kPairs };
  Matrix sums;

  void operator+=(const Census& other) { sums += other.sums; }
};

Census take_census(const Data& data, const Sparse& x) {
  const Census none{Matrix::Zero(4, x.columns + 1)};
  const double flops = 20 * double(x.non_zeros()) / double(std::max<Index>(x.rows, 1));
  const Index chunk = std::max<Index>(1 << 15, 8 * x.columns);
  return add_up(data, chunk, flops, none, [&](const Data& part, Index start) {
    Census census = none;
    for_weighted_rows(part, [&](Index first, Index count, const double* weights) {
      for (Index i = 0; i < count; ++i) {
        const double weight = weights[i];
        // A non-zero has a fixed cost of about this many pairs.
        double pairs = 4;
        x.for_each(start + first + i, [&](Index j, double value) {
          double* const column_sums = &census.sums(0, j);
          column_sums[Census::kCount] += 1;
          column_sums[Census::kWeight] += weight;
          column_sums[Census::kSquares] += weight * value * value;
          column_sums[Census::kPairs] += pairs++;
        });
        census.sums(Census::kWeight, x.columns) += weight;
      }
    });
    return census;
  });
}

}  // namespace

ThinColumns::ThinColumns(const Data& data)
    : data_(data), x_(*data.x.sparse()), sources_(x_.columns, -1) {
  const Index d = x_.columns;
  Moments{d, data.y.columns(), 0, 0, {}, false, {}}.require_room(d + data.y.columns());
  const Matrix sums = take_census(data, x_).sums;
  reach_ = Vector::Constant(d, kInfinity);
  work_ = Vector::Zero(d + 1);
  double copied = 0;
  for (Index j = 0; j < d; ++j) {
    const double count = sums(Census::kCount, j);
    const bool is_full = count > kThinShare * double(x_.rows) ||
                         sums(Census::kWeight, j) > kThinShare * sums(Census::kWeight, d);
    if (is_full) {
      sources_[j] = full_++;
      copied += count;
    } else if (count > 0) {
      reach_[j] = std::sqrt(kTermsAtOnce * sums(Census::kSquares, j) / count);
    }
    work_[j + 1] = work_[j] + (is_full ? 0 : sums(Census::kPairs, j));
  }
  if (full_ == 0 || full_ == d) return;
  starts_.reserve(size_t(x_.rows + 1));
  places_.reserve(size_t(copied));
  values_.reserve(size_t(copied));
  starts_.push_back(0);
  for (Index i = 0; i < x_.rows; ++i) {
    if (i % kSparseRowsAtOnce == 0) poll_interrupt();
    x_.for_each(i, [&](Index j, double value) {
      if (sources_[j] < 0) return;
      places_.push_back(std::int32_t(sources_[j]));
      values_.push_back(value);
    });
    starts_.push_back(length(values_));
  }
}

Data ThinColumns::others() const {
  Data rest = data_;
  if (full_ < x_.columns)
    rest.x = Rows::of(Sparse{x_.rows, full_, true, starts_.data(), places_.data(), values_.data()});
  return rest;
}

// For thin j in the range and thin i < j, adds Σ ω xᵢxⱼ to entries (i, j) and (j, i) between them.
// Entries of full i are left as rubbish. Row by row, nearly every sum would miss the caches. So the
// non-zeros of many rows are first dealt out to panels of columns, whose sums do fit.
void ThinColumns::add_pairs(Index begin, Index end, Matrix& scatter) const {
  constexpr Index kSumsInPanel = 1 << 16;
  struct Entry {
    std::int32_t row, before;  // how many non-zeros of the row come before it
    double weighted;
  };
  const auto panel_of = [&](Index j) { return (j * j - begin * begin) / (2 * kSumsInPanel); };
  std::vector<std::vector<Entry>> panels(size_t(panel_of(end) + 1));
  const auto add_waiting = [&] {
    for (std::vector<Entry>& panel : panels) {
      poll_interrupt();
      for (const auto [row, before, weighted] : panel) {
        const std::int32_t* const places = x_.places + x_.starts[row];
        const double* const values = x_.values + x_.starts[row];
        const Index j = places[before];
        double *const sums = &scatter(0, j), reach = reach_[j];
        for (Index k = 0; k < before; ++k) {
          const Index i = places[k];
          sums[i] += weighted * values[k];
          if (std::abs(sums[i]) > reach * reach_[i]) flush_sum(sums[i], scatter(j, i));
        }
      }
      panel.clear();
    }
  };
  // Gather enough pairs that each cache line of a panel is used many times once it is fetched.
  const Index enough = std::max(kSumsInPanel, end * end - begin * begin);
  Index waiting = 0;
  for_weighted_rows(data_, [&](Index first, Index count, const double* weights) {
    for (Index r = 0; r < count; ++r) {
      std::int32_t before = -1;
      x_.for_each(first + r, [&](Index j, double value) {
        if (++before == 0 || j < begin || j >= end || sources_[j] >= 0) return;
        panels[panel_of(j)].push_back({std::int32_t(first + r), before, weights[r] * value});
        waiting += before + 1;
      });
    }
    if (waiting < enough) return;
    add_waiting();
    waiting = 0;
  });
  add_waiting();
}

// Returns a column for each thin x in the range: Σ ω x [z - origin, 1, x], where z is a row of
// others().
Matrix ThinColumns::sums_with_others(Index begin, Index end, const Vector& origin) const {
  // A run of this length or more repays a call to a kernel.
  constexpr Index kLongRun = 8;
  const Data rest = others();
  const Rows joined = rest.x.beside(rest.y);
  const Index width = joined.columns();
  Matrix recent = Matrix::Zero(width + 2, end - begin), total = recent;
  Matrix z(width, kSparseRowsAtOnce);
  Indices terms(end - begin, 0);
  for_weighted_rows(data_, [&](Index first, Index count, const double* weights) {
    joined.copy(first, count, z.data(), width);
    for (Index r = 0; r < count; ++r) {
      if (weights[r] == 0) continue;
      double* const centred = &z(0, r);
      for (Index i = 0; i < width; ++i) centred[i] -= origin[i];
      x_.for_each(first + r, [&](Index j, double value) {
        if (j < begin || j >= end || sources_[j] >= 0 || value == 0) return;
        const double weighted = weights[r] * value;
        double* const sums = &recent(0, j - begin);
        if (width >= kLongRun) add_multiple(weighted, centred, width, sums);
        for (Index i = 0; i < width && width < kLongRun; ++i) sums[i] += weighted * centred[i];
        sums[width] += weighted;
        sums[width + 1] += weighted * value;
        if (++terms[j - begin] % kTermsAtOnce != 0) return;
        for (Index i = 0; i < width + 2; ++i) flush_sum(sums[i], total(i, j - begin));
      });
    }
  });
  total += recent;
  for (Index j = 0; j < total.cols(); ++j) {
    if (terms[j] > 0) total(width + 1, j) = std::max(total(width + 1, j), kTraceOfScatter);
  }
  return total;
}

Moments ThinColumns::joined_to(const Moments& of_others) const {
  const Index d = x_.columns, width = of_others.columns();
  if (full_ == d) return of_others;
  Moments moments = of_others.with_features(sources_);
  if (moments.weight == 0) return moments;
  Matrix& scatter = moments.second_moments;
  Vector& mean = moments.mean.origin;
  Indices other_columns;
  for (Index j = 0; j < moments.columns(); ++j) {
    if (j >= d || sources_[j] >= 0) other_columns.push_back(j);
  }

  const Index tasks = std::min<Index>(thread_count(), d);
  const auto edge = [&](Index task) -> Index {
    const double share = work_[d] * double(task) / double(tasks);
    return task == tasks ? d : std::lower_bound(work_.begin(), work_.end(), share) - work_.begin();
  };
  Matrix sums(width + 2, d);
  constexpr double kFlopsPerPair = 20;  // its place is rarely in a near cache
  parallel_for(tasks, kFlopsPerPair * work_[d], [&](Index task) {
    const Index begin = edge(task), end = edge(task + 1);
    sums.middleCols(begin, end - begin) = sums_with_others(begin, end, of_others.mean.origin);
    add_pairs(begin, end, scatter);
  });

  for (Index j = 0; j < d; ++j) {
    if (sources_[j] >= 0) continue;
    const double sum = sums(width, j);
    mean[j] = sum / moments.weight;
    scatter(j, j) = sums(width + 1, j) - sum * mean[j];
    for (Index i = 0; i < width; ++i) {
      scatter(other_columns[i], j) = scatter(j, other_columns[i]) =
          sums(i, j) - sum * of_others.mean.offset[i];
    }
  }
  for_panels(d, kFlopsPerPair * square(double(d)), [&](Index first, Index count) {
    for (Index i = 0; i < first + count; ++i) {
      for (Index j = std::max(first, i + 1); j < first + count && sources_[i] < 0; ++j) {
        if (sources_[j] >= 0) continue;
        scatter(i, j) = scatter(j, i) = (scatter(j, i) + scatter(i, j)) - sums(width, i) * mean[j];
      }
    }
  });
  moments.require_finite();
  return moments;
}

}  // namespace bayeslin
