#include "core/stream/mixture.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Mixture::Mixture(const StreamOptions& options) {
  StreamOptions candidate = options;
  for (int k = 0; k < kCandidates; ++k) {
    candidate.half_life =
        k + 1 < kCandidates ? std::optional(1.0) : std::nullopt;  // until d is known
    candidates_.emplace_back(candidate);
  }
}

// Below 2d rows a fit is mostly noise. The longest costs a still relation under 0.3% of its error.
double Mixture::half_life_of(int k) const {
  constexpr double kRowsAFeature[kCandidates] = {2, 5, 16, 64, 256, kInfinity};
  return kRowsAFeature[k] * double(features());
}

void Mixture::set_half_lives() {
  for (int k = 0; k + 1 < kCandidates; ++k) candidates_[size_t(k)].set_half_life(half_life_of(k));
}

void Mixture::start_from(const Beliefs& beliefs) {
  const double d = double(beliefs.penalty.size());
  require_memory(d, d, 2 * kCandidates);
  for (Recursion& each : candidates_) each.start_from(beliefs);
  set_half_lives();
}

void Mixture::start_from(const Posterior& posterior, const StreamPrior* earlier,
                         const Vector& drift) {
  for (Recursion& each : candidates_) each.start_from(posterior, earlier, drift);
  set_half_lives();
}

void Mixture::widen(const Sources& sources, const Beliefs& beliefs) {
  for (Recursion& each : candidates_) each.widen(sources, beliefs);
  set_half_lives();
}

void Mixture::restore() {
  for (Recursion& each : candidates_) {
    each.restore();
    require_intact(each.prior().size() == features(), "the stream's candidates");
  }
  require_intact(scores_.size() == kCandidates && scores_.allFinite() && scores_.minCoeff() >= 0,
                 "the stream's scores");
  set_half_lives();
}

int Mixture::in_favour() const {
  int best = kCandidates - 1;
  for (int k = best; k >= 0; --k) best = scores_[k] < scores_[best] ? k : best;
  return best;
}

Forecast Mixture::advance(const CheckedRows& rows, const Trace* trace) {
  const Index n = rows.count, d = features(), traced = trace && trace->estimates ? n * (d + 1) : 0;
  Forecast few[kCandidates];
  const std::unique_ptr<Forecast[]> many(n > 1 ? new Forecast[size_t(n * kCandidates)] : nullptr);
  Forecast* const forecasts = n > 1 ? many.get() : few;
  Vector estimates(2 * traced * kCandidates);
  const auto run = [&](Index k) {
    Trace part;
    part.forecasts = forecasts + k * n;
    if (traced > 0)
      part.estimates = &estimates[2 * k * traced], part.deviations = part.estimates + traced;
    candidates_[size_t(k)].advance(rows, &part);
  };
  if (n > 1) {
    parallel_for(kCandidates, 8 * kCandidates * volume(n, d + 16, d + 16), run);
  } else {
    for (int k = 0; k < kCandidates; ++k) run(k);
  }
  return judge(rows, forecasts, estimates.data(), trace);
}

Forecast Mixture::foresee(const CheckedRows& row, Index waiting) {
  Forecasts each;
  for (size_t k = 0; k < each.size(); ++k) each[k] = candidates_[k].foresee(row, waiting);
  return blend(shares(), each);
}

Forecast Mixture::forecast(const double* x, Index waiting, double* scratch) const {
  const Shares weights = shares();
  Forecasts each{};
  for (size_t k = 0; k < each.size(); ++k) {
    if (weights[k] > 0) each[k] = candidates_[k].forecast(x, waiting, scratch);
  }
  return blend(weights, each);
}

Forecast Mixture::blend_of_noise() const {
  Forecasts each;
  for (size_t k = 0; k < each.size(); ++k)
    each[k] = {0, 0, candidates_[k].noise_variance(), candidates_[k].dof()};
  return blend(shares(), each);
}

// Candidate k's estimates start at each[2 k apart], and their deviations `apart` later.
void Mixture::blend_estimates(const double* each, Index apart, double* estimates,
                              double* deviations) const {
  const Shares weights = shares();
  for (Index j = 0; j <= features(); ++j) {
    double mean = 0, variance = 0;
    for (Index k = 0; k < kCandidates; ++k) {
      if (weights[size_t(k)] == 0) continue;
      mean += weights[size_t(k)] * each[2 * k * apart + j];
      variance += weights[size_t(k)] * square(each[(2 * k + 1) * apart + j]);
    }
    estimates[j] = mean;
    deviations[j] = std::sqrt(variance);
  }
}

void Mixture::write_estimates(double* estimates, double* deviations) {
  Matrix each(features() + 1, 2 * kCandidates);
  for (int k = 0; k < kCandidates; ++k)
    candidates_[size_t(k)].write_estimates(&each(0, 2 * k), &each(0, 2 * k + 1));
  blend_estimates(each.data(), each.rows(), estimates, deviations);
}

LinearFunction Mixture::mean_function() const {
  const Shares weights = shares();
  LinearFunction average{favourite().fit().mean.centre(), Matrix::Zero(features(), 1),
                         Vector::Zero(1)};
  for (size_t k = 0; k < weights.size(); ++k) {
    if (weights[k] == 0) continue;
    const LinearFunction one = candidates_[k].mean_function();
    average.coef += weights[k] * one.coef;
    average.level[0] +=
        weights[k] * (one.level[0] + (average.mean - one.mean).dot(one.coef.col(0)));
  }
  return average;
}

double Mixture::intercept() const {
  const LinearFunction average = mean_function();
  return intercept_through(average.mean, {average.level[0], 0}, average.coef.col(0));
}

Posterior Mixture::posterior() const {
  const LinearFunction average = mean_function();
  Posterior result = favourite().fit().posterior(average.coef);
  result.pass_through({average.level[0], 0});
  return result;
}

bool Mixture::may_overflow(double squares) const {
  return std::any_of(candidates_.begin(), candidates_.end(),
                     [&](const Recursion& each) { return each.may_overflow(squares); });
}

bool Mixture::holds_rows() const {
  return std::any_of(candidates_.begin(), candidates_.end(),
                     [](const Recursion& each) { return each.holds_rows(); });
}

void Mixture::erase_unneeded_rows() {
  for (Recursion& each : candidates_) each.erase_unneeded_rows();
}

bool Mixture::is_finite() const {
  return std::all_of(candidates_.begin(), candidates_.end(),
                     [](const Recursion& each) { return each.is_finite(); });
}

StreamWarning Mixture::take_warning() { return candidates_[size_t(in_favour())].take_warning(); }

}  // namespace bayeslin
