#include "core/stream/weak_prior.hpp"

namespace bayeslin {
namespace {

// A step this many times the usual one could overflow against the prior. It then sets a new prior,
// as if the usual step were the root of this ratio below it: still negligible.
constexpr double kVastStep = 1e20;

constexpr double kWeakest = 1e-292;  // its inverse leaves room for forgetting

}  // namespace

WeakPrior::WeakPrior(const StreamPrior& prior)
    : surprise(prior.size()), mean_step(prior.size()), is_in_use(prior.has_weak()) {
  for (Index j = 0; j < prior.size(); ++j) surprise[j] = prior.is_weak[j] > 0 ? 0 : kInfinity;
}

void WeakPrior::set_step(StreamPrior& prior, Index j, double step) {
  step = std::max(step, kSmallestSquarable);
  prior.held[j] = prior.wanted[j] = std::clamp(prior.weak_share() * square(step), kWeakest, kHuge);
  surprise[j] = kVastStep * step;
}

void WeakPrior::estimate(StreamPrior& prior, const RecentRows& rows, bool from_last,
                         bool leans_weak) {
  constexpr Index kEnough = kWarmUp - 1;
  mean_step.clear();
  double spreads[kEnough];
  Index weighty = 0;
  for (Index i = rows.count() - 1; i >= 0 && weighty < kEnough; --i) {
    if (rows[i].weight > 0) spreads[weighty++] = rows[i].spread;
  }
  std::sort(spreads, spreads + weighty);
  if (weighty > 0 && prior.is_faint()) prior.unit = 1 / spreads[weighty / 2];
  for (Index j = 0; j < prior.size(); ++j) {
    if (prior.is_weak[j] == 0) continue;
    double steps[kEnough], last = 0;
    Index count = 0;
    bool has_last = !from_last;
    for (Index i = rows.count() - 1; i >= 0 && count < kEnough; --i) {
      const Row row = rows[i];
      if (row.weight == 0) continue;
      const double step = std::abs(row.x[j] - last);
      if (has_last && step >= kSmallestSquarable) steps[count++] = step;
      if (from_last) last = row.x[j];
      has_last = true;
    }
    prior.held[j] = prior.wanted[j] = surprise[j] = 0;
    if (count == 0) continue;
    std::sort(steps, steps + count);
    set_step(prior, j, std::max(steps[(count - leans_weak) / 2], steps[count - 1] / kVastStep));
  }
}

WeakPrior::Change WeakPrior::meet(StreamPrior& prior, Index j, double step) {
  if (step <= surprise[j]) return Change::none;
  if (step < kSmallestSquarable) {
    has_tiny_feature = true;
    return Change::none;
  }
  if (is_closed(j)) {
    set_step(prior, j, step);
    return Change::open;
  }
  const double held = prior.held[j], wanted = prior.wanted[j];
  set_step(prior, j, step / std::sqrt(kVastStep));
  prior.held[j] = held;
  prior.wanted[j] = std::max(wanted, prior.wanted[j]);
  return Change::top_up;
}

}  // namespace bayeslin
