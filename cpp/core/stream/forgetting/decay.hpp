// Forgetting by a half-life: before each row, all that came earlier loses a share of its weight.
//
// That wears the prior down too, and a feature that stood still would end with no bound on its
// variance. So each row of the prior is put back once a half-life, as a row of data. They take
// turns, which keeps the cost near one row's for each row. A prior on the level is put back at
// once.
#pragma once

#include "core/stream/forgetting/none.hpp"

namespace bayeslin {

class Decay : public NoForgetting {
 public:
  static constexpr bool kFades = true;

  explicit Decay(double half_life) { set_half_life(half_life); }

  void set_half_life(double half_life) {
    require_intact(half_life >= kShortest, "the stream's options");
    decay_ = std::exp2(-1 / half_life);
    period_ = static_cast<Index>(std::clamp(half_life, 1.0, kNever));
  }

  void start(const StreamFit& fit) {
    NoForgetting::start(fit);
    is_prior_overdue_ = fit.count > 0;
  }

  template <class Updater>
  BAYESLIN_INLINE void before_row(Updater& updater) {
    updater.fade(decay_);
  }

  template <class Updater>
  BAYESLIN_INLINE void after_row(Updater& updater) {
    const StreamFit& fit = updater.fit();
    const Index stride = is_prior_overdue_ ? 1 : period_;
    for (Index r = fit.rows % stride; r < fit.features(); r += stride) updater.top_up(r);
    is_prior_overdue_ = false;
    updater.top_up_level(1 - decay_);
  }

  Vector log_decays(const CheckedRows& rows) const {
    return Vector::Constant(rows.count, std::log(decay_));
  }

  double leverage_before(double leverage) const { return decay_ * leverage; }

  template <class Archive>
  void fields(Archive& field) {
    NoForgetting::fields(field);
    field("is_prior_overdue", is_prior_overdue_);
  }

 private:
  static constexpr double kShortest = 0.1;  // a row then outweighs all before it a thousandfold
  static constexpr double kNever = 1e18;    // rows; it fits an Index

  double decay_;
  Index period_;
  bool is_prior_overdue_ = false;  // it came from a posterior, at an unknown point in the turns
};

}  // namespace bayeslin
