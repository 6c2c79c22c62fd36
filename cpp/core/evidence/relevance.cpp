#include "core/evidence/relevance.hpp"

#include <utility>

#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/sweep.hpp"

namespace bayeslin {
namespace {

// All on columns of unit norm.
constexpr double kIrrelevantPenalty = 1e40, kLeastRelevancePenalty = 1e-30;
constexpr double kLeastNovelty = 1e-14;  // of s: below it, a feature is a copy of others
constexpr double kLeastGain = 1e-13;     // in the cost. A penalty then has six digits

struct RelevancePeak {
  Vector penalties;
  double cost = kInfinity, effective = 0;
  bool met_copies = false;
};

class RelevanceSearch {
 public:
  RelevanceSearch(const UnitColumns& columns, Index target, std::optional<double> noise)
      : columns_(columns), sweep_(columns, target), free_(columns.system.free_weight()) {
    const double y_norm = columns.system.y_norms[target];
    if (noise) fit_weight_ = std::min(square(y_norm / std::sqrt(*noise)), kHuge);
    // With as many features as rows, the evidence would grow until no noise was left.
    constexpr double kSpareRows = 5;
    const bool can_fit_all = !noise && double(columns.size()) >= free_;
    most_ = can_fit_all ? Index(free_ - std::min(kSpareRows, free_ / 2)) : columns.size();
  }

  bool can_take_all() const { return most_ == columns_.size() && columns_.products.size() > 0; }

  // All the penalties move at once, to a = γσ² / w², where γ = 1 - a (A⁻¹)ⱼⱼ.
  Vector follow_mackay(double start, int steps) const {
    constexpr double kLeastShare = 1e-4, kSettledShare = 0.02;  // of γ
    const Index d = columns_.size();
    Vector penalties = Vector::Constant(d, start), shares = Vector::Zero(d);
    for (double move = 1; steps-- > 0 && move > kSettledShare;) {
      Indices in;
      for (Index j = 0; j < d; ++j) {
        if (penalties[j] < kInfinity) in.push_back(j);
      }
      if (in.empty()) break;
      Matrix root = columns_.products(in, in);
      Vector cross(length(in));
      for (Index k = 0; k < cross.size(); ++k) {
        root(k, k) += penalties[in[k]];
        cross[k] = sweep_.with_target(in[k]);
      }
      if (!cholesky(root)) break;
      const Matrix inverse = invert_upper(root);
      const Vector rotated = transposed_product(inverse, cross), w = product(inverse, rotated);
      const Vector variances = inverse.rowwise().squaredNorm();
      const double noise = fit_weight_ ? 1 / *fit_weight_ : (1 - rotated.squaredNorm()) / free_;
      move = 0;
      for (Index k = 0; k < w.size(); ++k) {
        const Index j = in[k];
        const double share = 1 - penalties[j] * variances[k];
        move = std::max(move, std::abs(share - std::exchange(shares[j], share)));
        penalties[j] =
            share > kLeastShare ? std::max(share * noise / square(w[k]), kLeastStart) : kInfinity;
      }
    }
    return penalties;
  }

  // Rounding builds up in the sweep, so each round starts it again, and is judged by that alone.
  RelevancePeak climb(Vector penalties) {
    constexpr int kMostRounds = 100;
    RelevancePeak best;
    for (int round = 0; round < kMostRounds; ++round) {
      double cost = sweep_.restart(penalties), effective = 0, size_of_terms = 1;
      for (const Index j : sweep_.members()) {
        cost -= std::log(penalties[j]);
        effective += 1 + penalties[j] * sweep_.diagonal(j);
        size_of_terms += square(sweep_.with_target(j));
      }
      const double objective = std::max(sweep_.objective(), 0.0);
      const double rounding = 8 * kEpsilon * size_of_terms;
      floor_ = columns_.system.factored ? std::max(free_, 1.0) * square(rounding) : rounding;
      const double fit =
          fit_weight_ ? *fit_weight_ * objective : free_ * std::log(objective + floor_);
      if (!(cost + fit < best.cost)) break;
      best = {penalties, cost + fit, effective};
      floor_ += 8 * kEpsilon * objective;
      const auto [gain, is_finished] = improve();
      penalties = sweep_.penalties();
      if (is_finished && gain < kLeastRound) break;
    }
    best.met_copies = met_copies_;
    return best;
  }

 private:
  static constexpr double kLeastStart = 1e-11, kLeastRound = 1e-10;

  struct Change {
    double penalty = kInfinity, gain = 0;
  };

  // The best penalty for feature j, and by how much it lowers the cost. A gain that cannot beat
  // `to_beat` may be given as zero.
  Change best_change(Index j, double to_beat) {
    const bool is_in = sweep_.has(j);
    const double pivot = is_in ? -1 / sweep_.diagonal(j) : sweep_.diagonal(j);
    const double s = is_in ? pivot - sweep_.penalty(j) : pivot;
    if (!(pivot > kLeastNovelty) || !(s > 0)) {
      met_copies_ = met_copies_ || is_in;
      return {kInfinity, is_in ? 1.0 : 0.0};
    }
    if (!is_in && length(sweep_.members()) >= most_) return {};
    const double now = is_in ? sweep_.penalty(j) / pivot : 1;
    const double explained = square(sweep_.with_target(j) * (is_in ? pivot : 1)) / s;
    const double left = std::max(sweep_.objective() - now * explained, 0.0) + floor_;
    const double noise = fit_weight_ ? 1 / *fit_weight_ : left / (free_ - 1);
    constexpr double kAllShrunk = 1 - 1e-6;  // beyond it, s would be lost beside the penalty
    const bool is_relevant = noise < kAllShrunk * explained;
    if (!is_in && !is_relevant) return {};
    const double v = is_relevant ? std::max(noise / explained, kLeastRelevancePenalty) : 1;
    const double step = (now - v) / v;
    if (is_relevant && std::abs(step) < 0.25 && square(step) < to_beat) return {};
    const double fit = fit_weight_
                           ? *fit_weight_ * explained * (now - v)
                           : free_ * std::log1p(explained * (now - v) / (left + explained * v));
    const double log_ratio = step > -0.5 ? std::log1p(step) : std::log(now / v);
    return {is_relevant ? s * v / (1 - v) : kInfinity, fit - log_ratio};
  }

  // Returns the whole gain, and whether no change is left.
  std::pair<double, bool> improve() {
    constexpr double kTie = 1 + 1e-6;  // of two equal features, the earlier is taken
    const Index most_changes = 1000 + 20 * columns_.size();
    double total = 0;
    for (Index count = 0; count < most_changes; ++count) {
      poll_interrupt();
      Change best{kInfinity, kLeastGain};
      Index chosen = -1;
      for (Index j = 0; j < columns_.size(); ++j) {
        const Change change = best_change(j, best.gain);
        if (!(change.gain > kTie * best.gain)) continue;
        best = change;
        chosen = j;
      }
      if (chosen < 0) return {total, true};
      sweep_.set_penalty(chosen, best.penalty);
      total += best.gain;
    }
    return {total, false};
  }

  const UnitColumns& columns_;
  Sweep sweep_;
  double free_, floor_ = 0;           // N, and the rounding of the objective
  std::optional<double> fit_weight_;  // 1 / σ², if that is known
  Index most_;
  bool met_copies_ = false;
};

RelevancePeak highest_relevance_peak(const UnitColumns& columns, Index target,
                                     std::optional<double> noise) {
  const System& system = columns.system;
  const double usual =
      1 / std::max(system.free_weight(), 1.0);  // a coefficient of the noise's size
  // The penalty of every feature, and the most of MacKay's steps before the climb.
  const std::pair<double, int> starts[] = {{kInfinity, 0},     {usual, 50},      {usual, 0},
                                           {1e-4 * usual, 50}, {1, 50},          {1e2 * usual, 50},
                                           {1e-2 * usual, 50}, {1e-4 * usual, 0}};
  constexpr double kSamePeak = 1e-6;
  const Index d = columns.size();
  RelevancePeak peaks[std::size(starts)], best{Vector::Constant(d, kInfinity)};
  if (d == 0 || system.y_norms[target] == 0 || (!noise && system.free_weight() <= 1)) return best;
  // Peaks come from features that can stand in for each other. Orthogonal ones have only one.
  constexpr double kNearlyOrthogonal = 1.05;  // a feature's squared correlations, with itself too
  const bool is_simple = columns.products.size() > 0 &&
                         columns.products.colwise().squaredNorm().maxCoeff() < kNearlyOrthogonal;
  parallel_for(is_simple ? 2 : Index(std::size(peaks)), 100 * volume(d, d, d), [&](Index i) {
    RelevanceSearch search(columns, target, noise);
    const auto [start, steps] = starts[i];
    if (start == kInfinity) {
      peaks[i] = search.climb(best.penalties);
    } else if (search.can_take_all()) {
      peaks[i] = search.climb(search.follow_mackay(start, steps));
    }
  });
  bool met_copies = false;
  for (const RelevancePeak& peak : peaks) {
    if (peak.cost < best.cost - kSamePeak) best = peak;
    met_copies = met_copies || peak.met_copies;
  }
  best.met_copies = met_copies;
  return best;
}

}  // namespace

void Relevance::apply_to(Solution& solution) const {
  for (Index j = 0; j < length(mask); ++j) {
    if (!mask[j]) solution.coef.row(j).setZero();
  }
  if (wants_precise) solution.error = std::max(solution.error, 2 * Accuracy::kWorthSecondPass);
}

void allow_for_selection(Posterior& posterior, double free) {
  constexpr double kCrowded = 0.8, kCostOfChoice = 5, kHarmless = 0.1, kMostCost = 0.75;
  const Indices& mask = posterior.relevant;
  const Index kept = std::count(mask.begin(), mask.end(), 1);
  if (kept == 0 || !(posterior.dof > 0)) return;
  const double most = std::max(free / (posterior.learns_noise ? 4 : 2), 1.0);
  if (double(length(mask)) > kCrowded * free && double(kept) > most) {
    refuse("ARD has kept ", kept, " of ", length(mask), " features for ", posterior.row_weight(),
           " rows. With so many to choose from it fits the noise, and no interval would hold. ",
           posterior.learns_noise ? "State noise_variance, or use" : "Use",
           " the default prior, ModelAverage or LassoCV");
  }
  if (!posterior.learns_noise) return;
  const double shrunk = double(kept) - (free - posterior.dof);
  const double cost = std::min(kCostOfChoice * shrunk / posterior.dof - kHarmless, kMostCost);
  if (!(cost > 0)) return;
  // Every prior's variance grows with the noise, so the coefficients stay where they are.
  posterior.dof *= 1 - cost;
  posterior.prior.noise /= 1 - cost;
  if (posterior.intercept_prior.size() > 0) posterior.intercept_prior[1] /= 1 - cost;
}

Relevance learn_relevance(const System& system, Index target, std::optional<double> noise) {
  const Index d = system.features();
  const Vector scale = system.standard_norms(), rounding = system.rounding();
  Indices varying;
  for (Index j = 0; j < d; ++j) {
    if (system.x_norms[j] > rounding[j]) varying.push_back(j);
  }
  const RelevancePeak peak = highest_relevance_peak(UnitColumns(system, varying), target, noise);

  Vector penalties = Vector::Constant(d, kInfinity);
  penalties(varying) = peak.penalties;
  Indices mask(d);
  for (Index j = 0; j < d; ++j) {
    constexpr double kLeastHold = 1e16;  // an irrelevant feature's penalty, if the usual overflows
    const double squares = square(scale[j]);
    mask[j] = penalties[j] < kInfinity;
    penalties[j] = mask[j] ? penalties[j] * squares : std::min(kIrrelevantPenalty * squares, kHuge);
    if (!(penalties[j] > kSmallestSquare && kLeastHold * squares < kHuge))
      refuse("X is too large or too small for a prior to be learned on it. Rescale the data");
  }
  Relevance found{Prior::from_diagonal(std::move(penalties), Vector::Zero(d)), std::move(mask),
                  peak.effective, peak.met_copies && !system.factored};
  found.prior.noise = noise.value_or(1);
  return found;
}

}  // namespace bayeslin
