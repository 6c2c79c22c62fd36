// Greedy, exact choice of which rows of a pool to label.
//
// A label at a row of leverage h gives ½ ln(1 + h) of information, whatever the label turns out to
// be, so the row of highest leverage teaches most. It lowers the mean variance over the pool by its
// reach over 1 + h (MacKay, "Information-based objective functions for active data selection",
// 1992; Cohn, Ghahramani and Jordan, "Active learning with statistical models", 1996).
#pragma once

#include "core/models/active/shortlist.hpp"
#include "core/stream/stream.hpp"

namespace bayeslin {

// A call that throws has no visible effect, because everything but the saved fields is a cache.
class Learner {
 public:
  Learner() = default;
  // Without a prior, each coefficient of the standardised pool gets the variance of the noise.
  // Features in `unscaled` are not standardised. The pool is borrowed.
  Learner(Rows pool, std::optional<Prior> prior, const Indices& unscaled, double noise,
          bool fit_intercept, bool averages);
  Learner(Rows pool, const Posterior& posterior, bool averages);

  Indices ask(Index count);
  void tell(const Indices& rows, const Vector& y);
  void release(const Indices& rows);

  const Stream& told() const { return told_; }
  const Indices& pending() const { return pending_; }
  const Vector& gains() const { return gains_; }
  Vector variances();

  // Returns a copy that has only the saved fields.
  Learner without_caches() const;

  // Call this after loading the fields. It checks them, and borrows the pool.
  void restore(Rows pool);
  template <class Archive>
  void fields(Archive& field) {
    field("averages", averages_);
    field("told", told_);
    field("labelled", labelled_);
    field("pending", pending_);
    field("gains", gains_);
  }

 private:
  enum class Status : char { open, pending, labelled };

  Moments borrow(Rows pool);
  void check_distinct(const Indices& rows) const;
  void forget_plan();
  Stream& planned();
  void plan(Index row);
  Index pick();
  Index pick_first();
  Index pick_from_pool();

  bool averages_ = false;  // the average-variance criterion
  Stream told_;
  Indices labelled_, pending_;
  Vector gains_;

  Pool pool_;
  std::vector<Status> status_;
  std::optional<Stream> planned_;  // as if the pending rows were labelled too
  PoolScores told_scores_, planned_scores_;
  Shortlist shortlist_;
  Vector scores_;
};

}  // namespace bayeslin
