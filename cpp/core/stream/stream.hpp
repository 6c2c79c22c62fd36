// Bayesian linear regression row by row, at O(d²) a row.
//
// A stream is a fit (fit.hpp) and one kind of forgetting. The fit is a form, a running mean, a
// noise tracker and a prior. Each part owns its state and its saved fields.
#pragma once

#include "core/stream/forgetting/decay.hpp"
#include "core/stream/forgetting/window.hpp"
#include "core/stream/scratch.hpp"

namespace bayeslin {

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

  // Whether this many more rows bring a regular replay of stored rows that takes a noticeable time.
  bool is_long_replay_due(Index rows) const;

  void predict(const Rows& rows, Output means, Output stds, bool include_noise) const;

  Index features() const { return fit_.features(); }
  Index rows() const { return fit_.rows; }
  double weight() const { return fit_.mean.weight; }
  double dof() const { return fit_.noise.dof(); }
  double noise_variance() const { return dof() > 0 ? fit_.noise_variance() : kInfinity; }
  Vector coef() const;
  double intercept() const;
  Posterior posterior() const { return fit_.posterior(coef()); }
  const StreamPrior& prior() const { return fit_.prior; }
  const StreamOptions& options() const { return options_; }

  // Each warning is given once. The bias is costly to look for, and the first rows of smooth
  // features have it for a moment. So after a single row it is looked for only now and then, and a
  // caller who reads the coefficients asks for it.
  StreamWarning take_warning(bool after_one_row);
  StreamWarning take_bias_warning() const;

  void restore();  // after loading the fields: checks them
  template <class Archive>
  void fields(Archive& field) {
    field("options", options_);
    if constexpr (Archive::kLoads) *this = Stream(options_);
    fit_.fields(field);
    std::visit([&](auto& kind) { kind.fields(field); }, forgetting_);
    field("warnings_given", warnings_given_);
  }

 private:
  using Forgetting = std::variant<NoForgetting, Decay, Window>;
  static Forgetting forgetting_for(const StreamOptions& options);

  explicit Stream(const StreamOptions& options);  // chooses the parts, and leaves them empty
  void prepare();
  static Index bit_of(StreamWarning warning) { return Index{1} << static_cast<int>(warning); }
  bool is_new(StreamWarning warning) const;

  // feed.cpp checks rows, and row_loop.tuned.cpp takes them. Rows of x are padded as the form's
  // are.
  struct CheckedRows {
    const double *x, *y, *weights;
    Index count;
    Upcoming upcoming;
  };
  bool accepts(const double* x, Index size, double y, double weight) const;
  bool may_overflow(const double* x, Index size, double y, double weight) const;
  void require_no_overflow(bool is_finite) const;
  CheckedRows load(const Data& data, Index first, Index count, double* room, double* y,
                   double* weights) const;
  template <class Feed>
  void feed_a_copy(Feed feed);
  Forecast advance(const CheckedRows& rows, const Trace* trace);
  template <class Updater>
  Forecast take_rows(Updater updater, const CheckedRows& rows, const Trace* trace);
  void write_coef(double* coef, double& intercept);

  StreamOptions options_;
  StreamFit fit_;
  Forgetting forgetting_;
  mutable Index warnings_given_ = 0;

  double largest_value_ = 0;  // from the prior
  StreamScratch scratch_;
};

}  // namespace bayeslin
