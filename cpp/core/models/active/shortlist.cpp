#include "core/models/active/shortlist.hpp"

namespace bayeslin {

Shortlist::Shortlist(const Pool& pool, const Vector& scores, double peak_leverage) {
  constexpr Index kPoolPerListed = 16,
                  kShortestList = 32;   // a longer or shorter list saves no time
  constexpr Index kSampledAbove = 128;  // puts the cut within about a tenth of its place
  const Index size = scores.size(), d = pool.rows.columns();
  const Index wanted = std::min(size / kPoolPerListed, 2 * size / d);
  if (wanted < kShortestList) return;
  // The cut comes from a sample, which is as good and far quicker than sorting.
  const Index stride = std::max<Index>(1, wanted / kSampledAbove) | 1;
  std::vector<double> sample;
  for (Index i = 0; i < size; i += stride) sample.push_back(scores[i]);
  const auto cut = sample.begin() + wanted / stride;
  std::nth_element(sample.begin(), cut, sample.end(), std::greater<>());
  for (Index i = 0; i < size; ++i) {
    if (scores[i] > *cut) rows_.push_back(i);
  }
  if (length(rows_) > 3 * wanted) rows_.clear();
  // Further below the peak, the rounding of the rank-1 changes could decide a pick.
  bound_ = std::max(*cut, 8 * kEpsilon / kTie * peak_leverage);
  leverage_ = scores(rows_);

  Matrix gathered(d, kBlockRows);
  for (Index first = 0; first < length(rows_); first += kBlockRows) {
    const Index count = std::min(kBlockRows, length(rows_) - first);
    for (Index i = 0; i < count; ++i) pool.rows.copy(rows_[first + i], 1, &gathered(0, i), d);
    Block& block = blocks_.emplace_back(count, d);
    block.resize(count);
    block.view() = (gathered.leftCols(count).colwise() - pool.mean.origin).transpose();
  }
}

void Shortlist::note(const Change& change, Index row) {
  if (rows_.empty()) return;
  const Index d = change.leverage.size() - 1;
  const Projection fall(change.leverage.tail(d), change.leverage.head(1), false);
  Buffer squares(kBlockRows);
  for (Index b = 0; b < length(blocks_); ++b) {
    fall.squared_norms(blocks_[b], squares.data());
    leverage_.segment(b * kBlockRows, blocks_[b].rows()) -= squares.head(blocks_[b].rows());
  }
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
