#include "core/models/active/shortlist.hpp"

#include "core/base/parallel.hpp"

namespace bayeslin {

Shortlist::Shortlist(const Pool& pool, const Vector& scores, double peak_leverage) {
  constexpr Index kPoolPerListed = 16,
                  kShortestList = 32;  // a longer or shorter list saves no time
  // This many sampled rows put the cutoff within about a tenth of its true rank.
  constexpr Index kSampledAbove = 128;
  const Index size = scores.size(), d = pool.rows.columns();
  const Index wanted = std::min(size / kPoolPerListed, 2 * size / d);
  if (wanted < kShortestList) return;
  // The cutoff is estimated from a sample, which is good enough and far quicker than sorting.
  const Index stride = std::max<Index>(1, wanted / kSampledAbove) | 1;
  std::vector<double> sample;
  for (Index i = 0; i < size; i += stride) sample.push_back(scores[i]);
  const auto cut = sample.begin() + wanted / stride;
  std::nth_element(sample.begin(), cut, sample.end(), std::greater<>());
  for (Index i = 0; i < size; ++i) {
    if (scores[i] > *cut) rows_.push_back(i);
  }
  if (length(rows_) > 3 * wanted) rows_.clear();
  // For leverages further below the peak than this, the rounding error of the rank-1 changes could
  // decide a pick.
  bound_ = std::max(*cut, 8 * kEpsilon / kTie * peak_leverage);
  leverage_ = scores(rows_);

  for (Index first = 0; first < length(rows_); first += kBlockRows)
    blocks_.emplace_back(std::min(kBlockRows, length(rows_) - first), d);
  parallel_for(length(blocks_), kFlopsPerFetch * double(d * length(rows_)), [&](Index b) {
    const Index first = b * kBlockRows, count = std::min(kBlockRows, length(rows_) - first);
    Matrix gathered(d, count);
    for (Index i = 0; i < count; ++i) pool.rows.copy(rows_[first + i], 1, &gathered(0, i), d);
    Rows listed("pool", count);
    listed.append({reinterpret_cast<const char*>(gathered.data()), Dtype::f64, 8 * d, 8, d});
    listed.pack(0, count, pool.mean.origin.data(), blocks_[b]);
  });
}

void Shortlist::note(const Change& change, Index row) {
  if (rows_.empty()) return;
  const Index d = change.leverage.size() - 1;
  const Projection fall(change.leverage.tail(d), change.leverage.head(1), false);
  constexpr Index kBlocksPerTask = 8;
  parallel_for(ceil_divide(length(blocks_), kBlocksPerTask),
               kFlopsPerFetch * double(d * length(rows_)), [&](Index task) {
                 Buffer falls(kBlockRows);
                 for (Index b = task * kBlocksPerTask;
                      b < std::min(length(blocks_), (task + 1) * kBlocksPerTask); ++b) {
                   fall.squared_norms(blocks_[b], falls.data());
                   leverage_.segment(b * kBlockRows, blocks_[b].rows()) -=
                       falls.head(blocks_[b].rows());
                 }
               });
  const auto place = std::lower_bound(rows_.begin(), rows_.end(), row);
  if (place != rows_.end() && *place == row) leverage_[place - rows_.begin()] = -kInfinity;
}

Index Shortlist::best() const {
  if (rows_.empty()) return -1;
  const double enough = leverage_.maxCoeff() * (1 - kTie);
  if (!(enough > bound_)) return -1;
  return rows_[std::find_if(leverage_.begin(), leverage_.end(),
                            [&](double h) { return h >= enough; }) -
               leverage_.begin()];
}

}  // namespace bayeslin
