#include "core/stream/recent_rows.hpp"

#include "core/base/memory.hpp"

namespace bayeslin {

void RecentRows::grow() {
  // A bank may have a million keys with a few rows each, so a short ring has little to spare.
  constexpr Index kShort = 16;
  const Index columns = std::min(capacity_, count_ < kShort ? count_ + 4 : 2 * count_);
  require_memory(double(columns), double(values_.rows() + extras_.rows()), 2,
                 "Use a shorter window or delay, or half_life");
  for (SharedColumns* ring : {&values_, &extras_}) {
    if (ring->rows() == 0) continue;
    SharedColumns larger(ring->rows(), columns);
    for (Index i = 0, at = oldest_; i < count_; ++i, at = at + 1 < count_ ? at + 1 : 0)
      std::copy_n(ring->column(at), ring->rows(), larger.column_to_write(i));
    *ring = std::move(larger);
  }
  oldest_ = 0;
}

void RecentRows::set_extras(Index at, double spread, Instant time) {
  if (!has_extras()) {
    extras_ = SharedColumns(3, room());
    for (Index i = 0; i < room(); ++i) *extras_.column_to_write(i) = 1;
  }
  Eigen::Map<Eigen::Vector3d>(extras_.column_to_write(at)) << spread, time.seconds,
      time.nanoseconds;
}

void RecentRows::erase_dropped() {
  for (Index i = count_; i < room(); ++i) {
    std::fill_n(values_.column_to_write(wrap(oldest_ + i)), values_.rows(), 0.0);
    if (has_extras()) set_extras(wrap(oldest_ + i), 1, {});
  }
}

void RecentRows::widen(const Sources& sources) {
  require_memory(double(room()), double(length(sources) + 2), 2, "Use a shorter window");
  SharedColumns wider(length(sources) + 2, room());
  for (Index i = 0; i < room(); ++i) {
    place_by(sources, values_.column(i), wider.column_to_write(i));
    std::copy_n(values_.column(i) + features(), 2, wider.column_to_write(i) + length(sources));
  }
  values_ = std::move(wider);
}

void RecentRows::restore(Index capacity, Index expected_features) {
  capacity_ = capacity;
  const bool are_extras_whole = extras_.rows() == 3 && extras_.cols() == room() && room() > 0;
  require_intact(features() == expected_features && count_ >= 0 && count_ <= room() &&
                     room() <= capacity && oldest_ >= 0 && oldest_ < std::max<Index>(room(), 1) &&
                     values_.is_finite() && extras_.is_finite() &&
                     (are_extras_whole || extras_.rows() + extras_.cols() == 0),
                 "the stream's stored rows");
  for (Index i = 0; i < count_; ++i)
    require_intact((*this)[i].spread > 0, "the stream's stored rows");
}

}  // namespace bayeslin
