#include "core/stream/drift/smoother.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

// Joins pairs of filters, one pair in each lane: a small factorisation alone would wait on its
// divisions. With covariances P and B, and S = P + B = L D Lᵀ, the joint covariance is P S⁻¹B, and
// the mean moves by P S⁻¹δ towards the other's.
class FilterJoins {
 public:
  explicit FilterJoins(Index size)
      : size_(size),
        ahead_(place(size + 1, 0)),
        behind_(ahead_.size()),
        factor_(ahead_.size()),
        inverses_(size * simd::kWidth),
        left_(inverses_.size()),
        right_(inverses_.size()) {}

  // The answer may not be complete until finish().
  void add(const Filter& ahead, const Filter& behind, double* coef, double* variances) {
    if (!ahead.holds_covariance_like(behind)) {
      InformationRoot both = ahead.root();
      both.absorb(behind.root());
      std::copy_n(both.coef().data(), size_, coef);
      std::copy_n(both.variances().data(), size_, variances);
      return;
    }
    ahead.covariance().write_packed(&ahead_[count_], simd::kWidth);
    behind.covariance().write_packed(&behind_[count_], simd::kWidth);
    std::fill_n(variances, size_, 0.0);
    ahead.unbound_undetermined(variances);
    targets_[count_++] = {coef, variances};
    if (count_ == simd::kWidth) finish();
  }

  void finish() {
    if (count_ == 0) return;
    factorise();
    for (Index j = 0; j < size_; ++j) write(j);
    count_ = 0;
  }

 private:
  // Returns where entry (i, j) of a lower triangle starts. Row size_ holds the mean.
  static Index place(Index i, Index j) { return packed_at(j, i) * simd::kWidth; }

  // Finds L and 1 / D, and D⁻¹L⁻¹δ as one more row of L.
  void factorise() {
    using namespace simd;
    double *const scaled = left_.data(), *const inverses = inverses_.data();
    for (Index i = 0; i <= size_; ++i) {
      double* const row = &factor_[place(i, 0)];
      for (Index j = 0; j <= std::min(i, size_ - 1); ++j) {
        const double* const earlier = &factor_[place(j, 0)];
        Pack entry =
            fma(splat(i < size_ ? 1 : -1), load(&ahead_[place(i, j)]), load(&behind_[place(i, j)]));
        for (Index k = 0; k < j * kWidth; k += kWidth)
          entry = fms(load(scaled + k), load(earlier + k), entry);
        store(scaled + j * kWidth, entry);
        if (j < i) store(row + j * kWidth, multiply(entry, load(inverses + j * kWidth)));
      }
      // A dropped coefficient has no variance, and takes no part.
      for (Index k = i * kWidth; i < size_ && k < (i + 1) * kWidth; ++k)
        inverses[k] = scaled[k] > 0 ? 1 / scaled[k] : 0;
    }
  }

  // Writes coefficient j, from column j of L⁻¹P and of L⁻¹B.
  void write(Index j) {
    using namespace simd;
    double *const left = left_.data(), *const right = right_.data();
    const double* const pull = &factor_[place(size_, 0)];
    Pack mean = load(&ahead_[place(size_, j)]), variance = zero();
    for (Index i = 0; i < size_; ++i) {
      const double* const row = &factor_[place(i, 0)];
      const Index at = place(std::max(i, j), std::min(i, j)), lanes = i * kWidth;
      Pack of_ahead = load(&ahead_[at]), of_behind = load(&behind_[at]);
      for (Index k = 0; k < lanes; k += kWidth) {
        const Pack entry = load_once(row + k);
        of_ahead = fms(entry, load(left + k), of_ahead);
        of_behind = fms(entry, load(right + k), of_behind);
      }
      store(left + lanes, of_ahead);
      store(right + lanes, of_behind);
      mean = fma(of_ahead, load(pull + lanes), mean);
      variance = fma(multiply(of_ahead, load(&inverses_[lanes])), of_behind, variance);
    }
    store(left, mean);
    store(right, variance);
    for (Index lane = 0; lane < count_; ++lane) {
      targets_[lane].coef[j] = left[lane];
      targets_[lane].variances[j] += right[lane];
    }
  }

  Index size_, count_ = 0;
  Buffer ahead_, behind_, factor_, inverses_, left_, right_;
  struct {
    double *coef, *variances;
  } targets_[simd::kWidth] = {};
};

}  // namespace

void smooth(const Filter& start, const Observations& rows, double* coef, double* variances,
            Index stride) {
  // Each filter is kept only at the edge of each block, and run again within it.
  constexpr Index kBlock = 128;
  const Index n = rows.count(), p = start.size(), blocks = ceil_divide(n, kBlock);
  require_memory(2.0 * double(blocks + kBlock * thread_count()), square(double(p + 8)), 2,
                 "Smooth fewer rows at a time");
  const auto gap_after = [&](Index i) { return i + 1 < n ? rows[i + 1].elapsed : 0; };
  std::vector<Filter> forwards(static_cast<size_t>(blocks)), backwards = forwards;
  const double work = 8 * volume(n, p + 8, p + 8);
  parallel_for(2, work, [&](Index is_backward) {
    Filter filter = is_backward ? Filter(InformationRoot(p), start.steps()) : start;
    for (Index turn = 0; turn < blocks; ++turn) {
      poll_interrupt();
      const Index b = is_backward ? blocks - 1 - turn : turn, first = b * kBlock;
      const Index count = std::min(kBlock, n - first);
      (is_backward ? backwards : forwards)[size_t(b)] = filter;
      if (!is_backward) filter.run(rows, first, count, nullptr);
      for (Index i = first + count - 1; is_backward && i >= first; --i)
        filter.take(rows.x(i), rows[i].y, rows[i].precision, gap_after(i));
    }
  });
  // Few tasks, since each allocates a block of filters.
  const Index tasks = std::min<Index>(blocks, 2 * thread_count());
  parallel_for(tasks, work * double(p), [&](Index task) {
    std::vector<Filter> filtered(static_cast<size_t>(std::min(kBlock, n)));
    FilterJoins joins(p);
    for (Index b = task * blocks / tasks; b < (task + 1) * blocks / tasks; ++b) {
      poll_interrupt();
      const Index first = b * kBlock, count = std::min(kBlock, n - first);
      Filter &ahead = forwards[size_t(b)], &behind = backwards[size_t(b)];
      for (Index i = 0; i < count; ++i) {
        ahead.run(rows, first + i, 1, nullptr);
        filtered[size_t(i)] = ahead;
      }
      for (Index i = first + count - 1; i >= first; --i) {
        behind.take(rows.x(i), 0, 0, gap_after(i));
        joins.add(filtered[size_t(i - first)], behind, coef + i * stride, variances + i * stride);
        behind.take(rows.x(i), rows[i].y, rows[i].precision, 0);
      }
    }
    joins.finish();
  });
}

}  // namespace bayeslin
