// Forgetting by a window: the oldest row is taken out again, as a row of negative weight.
//
// Taking out cancels, and leaves behind rounding errors on the scale of the largest state that
// there has been. So the fit is rebuilt from the stored rows once a window, and at once when it has
// shrunk far below its peak, as it does when an outlier leaves.
#pragma once

#include "core/base/memory.hpp"
#include "core/stream/forgetting/none.hpp"

namespace bayeslin {

class Window : public NoForgetting {
 public:
  static constexpr bool kTakesRowsOut = true;

  explicit Window(Index size) : size_(size) {}

  void start(const StreamFit& fit) {
    if (fit.mean.weight > 0) refuse("this stream cannot start from a posterior");
    require_memory(double(size_), double(fit.features() + 2), 2,
                   "Use a shorter window, or half_life");
    recent_ = RecentRows(size_, fit.features());
    least_inverse_pivots_ = Buffer(fit.features());
  }

  template <class Updater>
  BAYESLIN_INLINE void keep(Updater& updater, const double* x, double y, double weight) {
    const StreamFit& fit = updater.fit();
    bool is_sound = !fit.weak.is_in_use || fit.rows > WeakPrior::kWarmUp;
    note_peaks(updater);
    if (recent_.is_full())
      is_sound = is_sound && ++rows_since_rebuild_ < size_ && take_out(updater);
    recent_.push(x, y, weight);
    if (is_sound) return;
    updater.replay(recent_);
    least_inverse_pivots_.clear();
    peak_weight_ = peak_objective_ = 0;
    rows_since_rebuild_ = 0;
    note_peaks(updater);
  }

  Index replay_due(Index rows) const {
    return rows_since_rebuild_ + rows - size_ >= size_ - recent_.count() ? size_ : 0;
  }

  void restore(const StreamFit& fit) {
    recent_.restore(size_, fit.features());
    require_intact(size_ > 0 && !fit.covariance(), "the stream's options");
    require_intact(least_inverse_pivots_.size() == fit.features() && rows_since_rebuild_ >= 0 &&
                       rows_since_rebuild_ <= fit.rows,
                   "the stream's state");
  }
  template <class Archive>
  void fields(Archive& field) {
    NoForgetting::fields(field);
    field("rows_since_rebuild", rows_since_rebuild_);
    field("least_inverse_pivots", least_inverse_pivots_);
    field("peak_objective", peak_objective_);
    field("peak_weight", peak_weight_);
  }

 private:
  static constexpr double kCollapse = 1e3;  // a fall from the peak that has cost three digits

  template <class Updater>
  BAYESLIN_INLINE void note_peaks(Updater& updater) {
    updater.form().template note_pivots<typename Updater::Shape>(least_inverse_pivots_.data());
    peak_weight_ = std::max(peak_weight_, updater.fit().mean.weight);
    peak_objective_ = std::max(peak_objective_, updater.fit().noise.objective);
  }

  // Returns false if too much cancelled.
  template <class Updater>
  BAYESLIN_INLINE bool take_out(Updater& updater) {
    const StreamFit& fit = updater.fit();
    const double weight = recent_.weight(0);
    if (weight == 0) return true;
    if (!(kCollapse * (fit.mean.weight - weight) > peak_weight_)) return false;
    const Step step = updater.take_row(updater.padded(recent_.x(0)), recent_.y(0), -weight);
    return std::isfinite(step.fitted) && kCollapse * fit.noise.objective >= peak_objective_ &&
           updater.form().template are_pivots_within<typename Updater::Shape>(
               least_inverse_pivots_.data(), kCollapse);
  }

  Index size_, rows_since_rebuild_ = 0;
  Buffer least_inverse_pivots_;  // zero where there has been none
  double peak_objective_ = 0, peak_weight_ = 0;
};

}  // namespace bayeslin
