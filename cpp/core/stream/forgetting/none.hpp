// A stream that forgets nothing, and the hooks that every kind of forgetting has.
//
// A new kind derives from this and hides what it needs to. It is named in Recursion::Forgetting,
// and chosen in forgetting_for. The row loop is compiled for each kind, so an unused hook costs
// nothing.
#pragma once

#include "core/stream/fit.hpp"

namespace bayeslin {

class NoForgetting {
 public:
  static constexpr bool kFades = false;
  static constexpr bool kKeepsTime = false;     // or else it counts rows, even those of no weight
  static constexpr bool kTakesRowsOut = false;  // which only the square-root form can bear

  // The fit may have rows already.
  void start(const StreamFit& fit) {
    is_warm_ = !fit.weak.is_in_use || fit.count > 0;
    recent_ = RecentRows(is_warm_ ? 0 : WeakPrior::kWarmUp, fit.features());
  }

  // Called first for each new row. A row that comes late may be given less weight.
  template <class Updater>
  void arrive(Updater&, Row&) {}
  // Called in a replay before row i, and after the last row with i at their count.
  template <class Updater>
  void revisit(Updater&, const RecentRows&, Index /*i*/) {}

  // Called around each row that is learned from, also when stored rows are replayed.
  template <class Updater>
  void before_row(Updater&) {}
  template <class Updater>
  void after_row(Updater&) {}

  // The logarithm of the share of its weight that the past keeps at each of these rows, which come
  // next. It is empty if nothing fades.
  Vector log_decays(const CheckedRows&) const { return {}; }

  // A row's leverage as it was before `before_row`, given its leverage after.
  double leverage_before(double leverage) const { return leverage; }

  // Called once for each new row, after all the hooks above.
  template <class Updater>
  BAYESLIN_INLINE void keep(Updater& updater, const Row& row) {
    // A row that was passed on whole would go through memory in every turn of the loop.
    if (recent_.capacity() == 0 || !(row.weight > 0 || Updater::kAgesByRows)) return;
    recent_.push(row);
    warm_up(updater);
  }

  void widen(const Sources& sources) { recent_.widen(sources); }

  bool holds_rows() const { return recent_.count() > 0; }
  void erase_unneeded_rows() { recent_.erase_dropped(); }

  // How many rows it stores at most, and how many a replay would take if `rows` more came now.
  Index capacity() const { return recent_.capacity(); }
  Index replay_due(Index /*rows*/) const { return 0; }

  // Checks the fields, once they have been loaded.
  void restore(const StreamFit& fit) {
    recent_.restore(is_warm_ ? 0 : WeakPrior::kWarmUp, fit.features());
  }
  template <class Archive>
  void fields(Archive& field) {
    field("recent", recent_);
    field("is_warm", is_warm_, recent_.room() == 0);
  }

 protected:
  RecentRows recent_;

 private:
  template <class Updater>
  EIGEN_DONT_INLINE void warm_up(Updater& updater) {
    // The factor's faint prior needs only a rough scale, and so is set again as the rows double.
    constexpr Index kFirstRows = 4;
    const Index count = recent_.count();
    const bool is_sensitive = updater.fit().covariance() || updater.fit().has_family;
    if (is_sensitive || count <= kFirstRows || (count & (count - 1)) == 0)
      updater.any_size().replay(recent_);
    is_warm_ = recent_.is_full();
    if (is_warm_) recent_ = RecentRows(0, recent_.features());
  }

  bool is_warm_ = true;  // the weak prior has its scales, or needs none
};

}  // namespace bayeslin
