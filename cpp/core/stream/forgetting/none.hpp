// A stream that forgets nothing, and the hooks that every kind of forgetting has.
//
// A new kind derives from this and hides what it needs to. It is named in Stream::Forgetting, and
// chosen in forgetting_for. The row loop is compiled for each kind, so an unused hook costs
// nothing.
#pragma once

#include "core/stream/fit.hpp"

namespace bayeslin {

class NoForgetting {
 public:
  static constexpr bool kFades = false;         // time passes with every row, even one of no weight
  static constexpr bool kTakesRowsOut = false;  // which only the square-root form can bear

  // The fit may have rows already.
  void start(const StreamFit& fit) {
    const bool warms_up = fit.weak.is_in_use && fit.mean.weight == 0;
    recent_ = RecentRows(warms_up ? WeakPrior::kWarmUp : 0, fit.features());
    recent_.reserve_all();
  }

  // Around each row that is learned from, also when stored rows are replayed.
  template <class Updater>
  void before_row(Updater&) {}
  template <class Updater>
  void after_row(Updater&) {}

  // A row's leverage as it was before `before_row`, given its leverage after.
  double leverage_before(double leverage) const { return leverage; }

  // Once for each new row, after all the above.
  template <class Updater>
  BAYESLIN_INLINE void keep(Updater& updater, const double* x, double y, double weight) {
    if (recent_.capacity() > 0 && (weight > 0 || Updater::kFades)) warm_up(updater, x, y, weight);
  }

  // How many rows it stores at most, and how many a replay would take if `rows` more came now.
  Index capacity() const { return recent_.capacity(); }
  Index replay_due(Index /*rows*/) const { return 0; }

  // After loading the fields: checks them.
  void restore(const StreamFit& fit) {
    recent_.restore(std::min(recent_.room(), WeakPrior::kWarmUp), fit.features());
  }
  template <class Archive>
  void fields(Archive& field) {
    field("recent", recent_);
  }

 protected:
  RecentRows recent_;

 private:
  template <class Updater>
  EIGEN_DONT_INLINE void warm_up(Updater& updater, const double* x, double y, double weight) {
    recent_.push(x, y, weight);
    updater.any_size().replay(recent_);
    if (recent_.is_full()) recent_ = RecentRows(0, recent_.features());
  }
};

}  // namespace bayeslin
