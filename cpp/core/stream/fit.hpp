// The fit to the rows that a stream has in effect. It knows nothing of how they are forgotten.
#pragma once

#include <variant>

#include "core/posterior/posterior.hpp"
#include "core/stream/noise_tracker.hpp"
#include "core/stream/options.hpp"
#include "core/stream/running_mean.hpp"
#include "core/stream/sherman_morrison.hpp"
#include "core/stream/square_root.hpp"
#include "core/stream/weak_prior.hpp"

namespace bayeslin {

inline constexpr double kWeakShareOfCovariance = 1e-8, kWeakShareOfFactor = 1e-22;
// Under a family, a feature's typical step moves η by this many standard deviations of its prior.
inline constexpr double kStepUnderFamily = 0.75;

// Adds a batch fit's intercept prior, and the precision of its typical row, to `prior`.
void complete_prior(StreamPrior& prior, const Posterior& posterior);
// Returns the sum of the frequencies of the rows behind a posterior.
double count_of(const Posterior& posterior, const StreamPrior& prior);
// Tells `noise` whether the targets behind a posterior have varied.
void note_targets(NoiseTracker& noise, const Posterior& posterior);

// The state alone. updater.hpp has the code by which a row changes it.
struct StreamFit {
  bool has_intercept = true, has_family = false;
  Index rows = 0;    // ever taken
  double count = 0;  // the frequencies in effect. The mean's weight is a sum of precisions
  std::variant<SquareRoot, ShermanMorrison> form;
  RunningMean mean;
  NoiseTracker noise;
  StreamPrior prior;
  WeakPrior weak;

  StreamFit() = default;
  explicit StreamFit(const StreamOptions& options);  // leaves its parts empty

  void start_from(const Beliefs& beliefs);
  // `earlier` is the prior of the stream that the posterior came from, if any.
  void start_from(const Posterior& posterior, const StreamPrior* earlier);
  // Goes back to the prior alone, with the weak one scaled to these rows.
  void forget_all(const RecentRows& stored);
  // Gains features that have been zero so far. They take their prior from `stated`.
  void widen(const Sources& sources, const Prior& stated);

  void set_form(const Matrix& root, const Vector& coef);

  Index features() const { return prior.size(); }
  const ShermanMorrison* covariance() const { return std::get_if<ShermanMorrison>(&form); }
  const Triangle& triangle() const;
  bool has_lost_accuracy() const;
  double noise_variance() const { return noise.variance(mean.y_origin); }

  // `scratch` is a Buffer's worth of room.
  Forecast forecast(const double* x, double* scratch) const;
  Vector coef() const;
  Posterior posterior(Vector coef) const;

  // Whether rows can be worked out from the saved fields. Sherman-Morrison's pending updates are
  // its last rows times the covariance, and the moments of very few rows give those rows away.
  bool holds_rows() const;
  void erase_unneeded_rows();

  bool is_form_intact() const;
  void restore();  // after loading the fields: checks them
  template <class Archive>
  void fields(Archive& field) {
    field("prior", prior);
    std::visit([&](auto& each) { field("state", each); }, form);
    field("rows", rows);
    mean.fields(field);
    field("count", count, mean.weight);
    noise.fields(field);
    weak.fields(field);
  }

 private:
  double weak_share() const;
};

}  // namespace bayeslin
