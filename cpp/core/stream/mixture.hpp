// The engine of a stream that chooses its half-life. recursion.hpp describes its members.
//
// Several streams learn the same rows, each with a different half-life. Each has a score: the sum
// of its squared forecast errors, which fades. Forecasts are averaged with weights (least score /
// score)ᵏ, which is the likelihood of 2k errors of unknown variance. Only earlier rows set a row's
// weights.
#pragma once

#include <array>

#include "core/stream/recursion.hpp"

namespace bayeslin {

class Mixture {
 public:
  static constexpr int kCandidates = 6;

  explicit Mixture(const StreamOptions& options);
  void start_from(const Beliefs& beliefs);
  void start_from(const Posterior& posterior, const StreamPrior* earlier, const Vector& drift);
  void widen(const Sources& sources, const Beliefs& beliefs);

  Forecast advance(const CheckedRows& rows, const Trace* trace);
  Forecast foresee(const CheckedRows& row, Index waiting);
  Forecast forecast(const double* x, Index waiting, double* scratch) const;
  void write_estimates(double* estimates, double* deviations);

  bool may_overflow(double squares) const;
  Index replay_due(Index) const { return 0; }
  Index stored_rows() const { return favourite().stored_rows(); }
  bool is_finite() const;

  double half_life() const { return half_life_of(in_favour()); }  // infinite for none
  const StreamPrior& prior() const { return favourite().prior(); }
  double weight() const { return favourite().weight(); }
  double dof() const { return blend_of_noise().dof; }
  double noise_variance() const { return blend_of_noise().noise; }
  Vector centre() const { return favourite().centre(); }
  LinearFunction mean_function() const;
  double intercept() const;
  Posterior posterior() const;  // the favourite's, moved to the average's mean

  StreamWarning take_warning();
  bool is_biased() const { return favourite().is_biased(); }

  bool holds_rows() const;
  void erase_unneeded_rows();

  void restore();
  template <class Archive>
  void fields(Archive& field) {
    static constexpr const char* kNames[kCandidates] = {"first",  "second", "third",
                                                        "fourth", "fifth",  "sixth"};
    for (int k = 0; k < kCandidates; ++k) field(kNames[k], candidates_[size_t(k)]);
    field("scores", scores_);
  }

 private:
  using Shares = std::array<double, kCandidates>;
  using Forecasts = std::array<Forecast, kCandidates>;

  // These three are in mixture.tuned.cpp.
  Shares shares() const;
  static Forecast blend(const Shares& shares, const Forecasts& each);
  // Blends and scores the candidates' forecasts, which lie rows.count apart. Their estimates are
  // those that `write_estimates` gives, laid out likewise.
  Forecast judge(const CheckedRows& rows, const Forecast* forecasts, const double* estimates,
                 const Trace* trace);

  void blend_estimates(const double* each, Index apart, double* estimates,
                       double* deviations) const;
  Forecast blend_of_noise() const;
  double half_life_of(int k) const;
  void set_half_lives();
  int in_favour() const;
  const Recursion& favourite() const { return candidates_[size_t(in_favour())]; }
  Index features() const { return candidates_[0].prior().size(); }

  std::vector<Recursion> candidates_;  // from the shortest half-life to none
  Vector scores_ = Vector::Zero(kCandidates);
};

}  // namespace bayeslin
