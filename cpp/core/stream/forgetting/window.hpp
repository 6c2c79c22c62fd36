// Forgetting by a window, of rows or of clock time: the oldest row is taken out again, as a row of
// negative weight.
//
// Taking out cancels, and leaves behind rounding errors on the scale of the largest state that
// there has been. So the fit is rebuilt from the stored rows once a window, and at once when it has
// shrunk far below its peak, as it does when an outlier leaves.
#pragma once

#include <utility>

#include "core/base/memory.hpp"
#include "core/stream/forgetting/none.hpp"

namespace bayeslin {

// The base of both kinds of window.
class Downdating : public NoForgetting {
 public:
  static constexpr bool kTakesRowsOut = true;

  void start(const StreamFit& fit) {
    if (fit.count > 0) refuse("a window needs the rows, so it cannot start from a posterior");
    recent_ = RecentRows(size_, fit.features());
    least_inverse_pivots_ = Buffer(fit.features());
  }

  void widen(const Sources& sources) {
    NoForgetting::widen(sources);
    const Buffer before = std::exchange(least_inverse_pivots_, Buffer(length(sources)));
    place_by(sources, before.data(), least_inverse_pivots_.data());
  }

  void restore(const StreamFit& fit) {
    recent_.restore(size_, fit.features());
    require_intact(size_ > 0, "the stream's options");
    require_intact(least_inverse_pivots_.size() == fit.features() && rows_since_rebuild_ >= 0 &&
                       rows_since_rebuild_ <= fit.rows,
                   "the stream's state");
  }
  template <class Archive>
  void fields(Archive& field) {
    field("recent", recent_);
    field("rows_since_rebuild", rows_since_rebuild_);
    field("least_inverse_pivots", least_inverse_pivots_);
    field("peak_objective", peak_objective_);
    field("peak_weight", peak_weight_);
  }

 protected:
  explicit Downdating(Index size) : size_(size) {}

  template <class Updater>
  BAYESLIN_INLINE void note_peaks(Updater& updater) {
    updater.form().template note_pivots<typename Updater::Shape>(least_inverse_pivots_.data());
    peak_weight_ = std::max(peak_weight_, updater.fit().mean.weight);
    peak_objective_ = std::max(peak_objective_, updater.fit().noise.objective);
  }

  // Takes the oldest row out of the fit. Returns false if too much cancelled.
  template <class Updater>
  BAYESLIN_INLINE bool take_out(Updater& updater) {
    const StreamFit& fit = updater.fit();
    Row row = recent_[0];
    if (row.weight == 0) return true;
    if (!(kCollapse * (fit.mean.weight - row.precision()) > peak_weight_)) return false;
    row.weight = -row.weight;
    const Step step = updater.take_row(updater.padded(row));
    return std::isfinite(step.fitted) && kCollapse * fit.noise.objective >= peak_objective_ &&
           updater.form().template are_pivots_within<typename Updater::Shape>(
               least_inverse_pivots_.data(), kCollapse);
  }

  template <class Updater>
  BAYESLIN_INLINE void rebuild(Updater& updater) {
    updater.replay(recent_);
    least_inverse_pivots_.clear();
    peak_weight_ = peak_objective_ = 0;
    rows_since_rebuild_ = 0;
    note_peaks(updater);
  }

  Index size_, rows_since_rebuild_ = 0;

 private:
  static constexpr double kCollapse = 1e3;  // a fall from the peak that has cost three digits

  Buffer least_inverse_pivots_;  // zero where there has been none
  double peak_objective_ = 0, peak_weight_ = 0;
};

class Window : public Downdating {
 public:
  explicit Window(Index size) : Downdating(size) {}

  void start(const StreamFit& fit) {
    require_memory(double(size_), double(fit.features() + 2), 2,
                   "Use a shorter window, or half_life");
    Downdating::start(fit);
  }

  template <class Updater>
  BAYESLIN_INLINE void keep(Updater& updater, const Row& row) {
    const StreamFit& fit = updater.fit();
    bool is_sound = !fit.weak.is_in_use || fit.rows > WeakPrior::kWarmUp;
    note_peaks(updater);
    if (recent_.is_full())
      is_sound = is_sound && ++rows_since_rebuild_ < size_ && take_out(updater);
    recent_.push(row);
    if (!is_sound) rebuild(updater);
  }

  Index replay_due(Index rows) const {
    return rows_since_rebuild_ + rows - size_ >= size_ - recent_.count() ? size_ : 0;
  }
};

// It holds the rows in (now - span, now], and a row is forecast from the window that ends at its
// time.
class ClockWindow : public Downdating {
 public:
  static constexpr bool kKeepsTime = true;

  explicit ClockWindow(double span) : Downdating(RecentRows::kUnlimited), span_(span) {
    require_intact(span > 0, "the stream's options");
  }

  template <class Updater>
  BAYESLIN_INLINE void arrive(Updater& updater, Row& row) {
    constexpr Index kFewestBetweenRebuilds = 64;  // a rebuild has a fixed cost too
    if (updater.fit().rows == 0 || row.time.since(now_) > 0) now_ = row.time;
    if (has_left(row)) row.weight = 0;
    bool is_sound = true;
    for (; recent_.count() > 0 && has_left(recent_[0]); recent_.drop_oldest()) {
      is_sound = is_sound && recent_.count() > 1 &&
                 ++rows_since_rebuild_ < std::max(recent_.count(), kFewestBetweenRebuilds) &&
                 take_out(updater);
    }
    if (is_sound) return;
    rebuild(updater);
    scaled_by_ = std::min(scaled_by_, recent_.count());
  }

  template <class Updater>
  BAYESLIN_INLINE void keep(Updater& updater, const Row& row) {
    if (row.weight == 0) return;
    note_peaks(updater);
    recent_.push(row);
    if (scaled_by_ >= WeakPrior::kWarmUp || !updater.fit().weak.is_in_use) return;
    ++scaled_by_;
    rebuild(updater);
  }

  Index capacity() const { return recent_.room(); }
  // Only the times can tell when a rebuild is due. Making room costs as much, and may be refused.
  Index replay_due(Index rows) const {
    return recent_.count() + rows > recent_.room() ? recent_.count() : 0;
  }

  void restore(const StreamFit& fit) {
    Downdating::restore(fit);
    require_intact(now_.is_finite() && scaled_by_ >= 0, "the stream's clock");
  }
  template <class Archive>
  void fields(Archive& field) {
    Downdating::fields(field);
    field("now", now_);
    field("scaled_by", scaled_by_);
  }

 private:
  bool has_left(const Row& row) const { return now_.since(row.time) >= span_; }

  double span_;
  Instant now_;
  Index scaled_by_ = 0;  // the rows that the weak prior has taken its scales from
};

}  // namespace bayeslin
