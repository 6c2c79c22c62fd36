// Bayesian linear regression row by row, at O(d²) a row and with no allocation for a row.
#pragma once

#include "../posterior.hpp"
#include "recent_rows.hpp"
#include "sherman_morrison.hpp"
#include "square_root.hpp"
#include "stream_prior.hpp"

namespace bayeslin {

struct StreamOptions {
  bool fit_intercept = true;
  bool sherman_morrison = false;
  double noise = 0;      // zero: learned
  double half_life = 0;  // zero: no forgetting
  Index window = 0;      // zero: no window

  template <class Archive>
  void fields(Archive& field) {
    field("fit_intercept", fit_intercept);
    field("sherman_morrison", sherman_morrison);
    field("noise", noise);
    field("half_life", half_life);
    field("window", window);
  }
};

// For a new observation at a row. The leverage is infinite where the rows cannot bound it.
struct Forecast {
  double mean, leverage, noise, dof;

  double variance(bool include_noise = true) const {
    return dof > 0 ? noise * (leverage + include_noise) : kInfinity;
  }
  double std(bool include_noise = true) const { return std::sqrt(variance(include_noise)); }
};

// Where `run` writes, one entry for each row. `coef` is row-major, and may be null with
// `intercept`.
struct Trace {
  double *mean, *std, *dof, *coef = nullptr, *intercept = nullptr;
};

enum class StreamWarning { none, lost_accuracy, tiny_feature, prior_matters };

class Stream {
 public:
  Stream() = default;
  // `prior` is the ridge penalty P = Λ₀σ².
  Stream(const Prior& prior, const StreamOptions& options);
  // Carries on from a posterior. `prior` is that of the stream that it came from, if any.
  Stream(const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options);

  // Both refuse a bad row, and are interrupted, without having changed anything.
  Forecast update(const double* x, double y, double weight);
  void run(const Data& data, const Trace& trace);

  // Whether this many more rows bring a window's regular rebuild, and that takes a noticeable time.
  bool is_long_rebuild_due(Index rows) const;

  void predict(const Rows& rows, Output means, Output stds, bool include_noise) const;

  Index features() const { return prior_.size(); }
  Index rows() const { return rows_; }
  double weight() const { return weight_; }
  double dof() const;
  double noise() const;  // a finite stand-in while nothing is known of it
  double noise_variance() const { return dof() > 0 ? noise() : kInfinity; }
  Vector coef() const;
  double intercept() const;
  Posterior posterior() const;
  const StreamPrior& prior() const { return prior_; }
  const StreamOptions& options() const { return options_; }

  // Each warning is given once.
  StreamWarning take_warning();

  void validate();
  template <class Archive>
  void fields(Archive& field) {
    field("options", options_);
    field("prior", prior_);
    options_.sherman_morrison ? field("state", covariance_) : field("state", factor_);
    field("rows", rows_);
    field("weight", weight_);
    field("x_origin", x_origin_);
    field("x_offset", x_offset_);
    field("y_origin", y_origin_);
    field("y_offset", y_offset_);
    field("objective", objective_);
    field("penalty", penalty_);
    field("dof", dof_);
    field("surprise", surprise_);
    field("is_prior_overdue", is_prior_overdue_);
    field("recent", recent_);
    field("rows_since_rebuild", rows_since_rebuild_);
    field("least_inverse_pivots", least_inverse_pivots_);
    field("peak_objective", peak_objective_);
    field("peak_weight", peak_weight_);
    field("has_tiny_feature", has_tiny_feature_);
    field("warnings_given", warnings_given_);
  }

 private:
  template <class Form, int Panels>
  friend class Stepper;

  // The first rows are replayed as they come, to find the features' scales by medians.
  static constexpr Index kWarmUp = 16;

  // Takes `count` checked rows. Rows of x are `padded()` apart. Defined beside Stepper.
  Forecast advance(const double* x, const double* y, const double* weights, Index count,
                   const Trace* trace, Upcoming upcoming = {});

  template <class Visit>
  auto with_form(Visit visit) const {
    return options_.sherman_morrison ? visit(covariance_) : visit(factor_);
  }
  bool may_overflow(const double* x, Index size, double y, double weight) const;
  void require_no_overflow(bool is_finite) const;
  template <class Feed>
  void feed_a_copy(Feed feed);
  bool is_form_intact() const {
    return with_form([&](const auto& form) { return form.is_intact(features()); });
  }
  Index padded() const { return round_up(features(), simd::kWidth); }
  void allocate();
  void start_from(const Matrix& root, const Vector& coef);
  void forget_rows();
  void set_weak_prior(Index j, double step);
  void estimate_weak_prior();
  bool accepts(const double* x, Index size, double y, double weight) const;
  const double* load(const Data& data, Index first, Index count, double* room, double* y,
                     double* weights) const;
  Forecast forecast(const double* x, double* scratch) const;
  Centre centre() const;
  bool does_weak_prior_matter() const;

  StreamOptions options_;
  StreamPrior prior_;
  SquareRoot factor_;  // one of these two is in use
  ShermanMorrison covariance_;

  Index rows_ = 0;
  double weight_ = 0;
  // The origin is the last row. A feature that is stuck then has an offset that decays towards
  // zero, where a running mean would settle on a rounding error that forgetting turns into signal.
  Buffer x_origin_, x_offset_;
  double y_origin_ = 0, y_offset_ = 0;

  // Learned noise is RSS / dof, with RSS = objective - penalty.
  double objective_ = 0, penalty_ = 0, dof_ = 0;

  Buffer surprise_;  // a step beyond this changes the feature's weak prior
  bool is_prior_overdue_ = false;

  RecentRows recent_;
  Index rows_since_rebuild_ = 0;
  Buffer least_inverse_pivots_;
  double peak_objective_ = 0, peak_weight_ = 0;

  bool has_tiny_feature_ = false;
  Index warnings_given_ = 0;

  // Derived from the above, and scratch.
  bool has_weak_ = false;
  bool is_copy_ = false;  // fed in place of the original, so an interrupt may stop it anywhere
  double decay_ = 1, largest_value_ = 0;
  Index period_ = 0;
  Buffer row_, stored_row_, work_, coef_, gain_;
};

inline double Stream::dof() const {
  if (options_.noise > 0) return kInfinity;
  return dof_ > 1e-3 ? dof_ : std::min(dof_, 0.0);  // what is left below that is the weak prior's
}

inline double Stream::noise() const {
  if (options_.noise > 0) return options_.noise;
  const double rss = std::max(objective_ - penalty_, kEpsilon * objective_);
  const double stand_in = objective_ > 0 ? objective_ : 1;
  return std::max({dof_ > 1e-3 ? rss / dof_ : stand_in, square(kEpsilon * y_origin_), 1e-307});
}

}  // namespace bayeslin
