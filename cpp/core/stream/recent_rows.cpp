#include "core/stream/recent_rows.hpp"

#include "core/base/memory.hpp"

namespace bayeslin {

void RecentRows::grow() {
  // A bank may have a million keys with a few rows each, so a short ring has little to spare.
  constexpr Index kShort = 16;
  const Index columns = std::min(capacity_, count_ < kShort ? count_ + 4 : 2 * count_);
  require_memory(double(columns), double(values_.rows() + extras_.rows()), 2,
                 "Use a shorter window or delay, or half_life");
  for (Matrix* ring : {&values_, &extras_}) {
    if (ring->rows() == 0) continue;
    Matrix larger = Matrix::Zero(ring->rows(), columns);
    larger.leftCols(count_ - oldest_) = ring->rightCols(count_ - oldest_);
    larger.middleCols(count_ - oldest_, oldest_) = ring->leftCols(oldest_);
    *ring = std::move(larger);
  }
  oldest_ = 0;
}

void RecentRows::set_extras(Index at, double spread, Instant time) {
  if (extras_.size() == 0) {
    extras_ = Matrix::Zero(3, room());
    extras_.row(0).setOnes();
  }
  extras_.col(at) << spread, time.seconds, time.nanoseconds;
}

void RecentRows::erase_dropped() {
  for (Index i = count_; i < room(); ++i) {
    values_.col(wrap(oldest_ + i)).setZero();
    if (extras_.size() > 0) extras_.col(wrap(oldest_ + i)) << 1, 0, 0;
  }
}

void RecentRows::widen(const Sources& sources) {
  require_memory(double(room()), double(length(sources) + 2), 2, "Use a shorter window");
  Matrix wider = Matrix::Zero(length(sources) + 2, room());
  for (Index i = 0; i < room(); ++i) place_by(sources, &values_(0, i), &wider(0, i));
  wider.bottomRows(2) = values_.bottomRows(2);
  values_ = std::move(wider);
}

void RecentRows::restore(Index capacity, Index expected_features) {
  capacity_ = capacity;
  const bool has_extras = extras_.rows() == 3 && extras_.cols() == room() && room() > 0;
  require_intact(features() == expected_features && count_ >= 0 && count_ <= room() &&
                     room() <= capacity && oldest_ >= 0 && oldest_ < std::max<Index>(room(), 1) &&
                     values_.allFinite() && extras_.allFinite() &&
                     (has_extras || extras_.rows() + extras_.cols() == 0),
                 "the stream's stored rows");
  for (Index i = 0; i < count_; ++i)
    require_intact((*this)[i].spread > 0, "the stream's stored rows");
}

}  // namespace bayeslin
