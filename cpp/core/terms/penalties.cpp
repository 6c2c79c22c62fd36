#include "core/terms/penalties.hpp"

#include <algorithm>

#include <utility>

#include "core/linalg/products.hpp"
#include "core/terms/shrinkage.hpp"

namespace bayeslin {
namespace {

// A penalty's strength at the start of a search, and the limits of that search, as logarithms.
struct StrengthRange {
  double start, least, most;
};

// `start` is relative to the squared norm of the largest column.
StrengthRange strength_range(const LearnedPenalty& penalty, const System& system, double start) {
  constexpr double kHoldsAll = 1e6, kHoldsNothing = 1e-9;  // relative to a column's squared norm
  const Vector rounding = system.rounding();
  std::vector<double> logs;
  for (Index i = 0; i < penalty.base.size(); ++i) {
    if (const Index j = penalty.features[i]; system.x_norms[j] > rounding[j])
      logs.push_back(2 * std::log(system.x_norms[j]) - std::log(penalty.base[i]));
  }
  // No row says anything of these features, so each coefficient gets the variance of the noise.
  if (logs.empty()) return {start, start, start};
  std::sort(logs.begin(), logs.end());
  return {std::min(start + logs.back(), logs[logs.size() / 2]),
          logs.front() + std::log(kHoldsNothing), logs.back() + std::log(kHoldsAll)};
}

void check_penalty(const LearnedPenalty& penalty, Index features) {
  const auto is_feature = [&](Index j) { return j >= 0 && j < features; };
  if (penalty.base.size() != length(penalty.features) || penalty.features.empty() ||
      !std::all_of(penalty.features.begin(), penalty.features.end(), is_feature) ||
      !(penalty.base.array() > 0 && penalty.base.array() < kInfinity).all()) {
    refuse("a penalty needs a positive base for each of its features, and they must exist");
  }
}

}  // namespace

double observations(const Priors& priors, const System& system) {
  return priors.observations_in_row * system.count();
}

double shared_coefficients(const Indices& features, const Priors& priors, const System& system) {
  constexpr double kLargestUnlimited = 1e6;  // a penalty that leaves nothing of the coefficients
  if (!priors.limits_shrinkage)
    return kLargestUnlimited / kEnoughRows * observations(priors, system);
  const Vector rounding = system.rounding();
  Index count = std::count_if(features.begin(), features.end(),
                              [&](Index j) { return system.x_norms[j] > rounding[j]; });
  for (const LevelRange& levels : priors.categoricals)
    count -=
        system.has_intercept && std::binary_search(features.begin(), features.end(), levels.first);
  return double(std::max<Index>(count, 1));
}

std::pair<double, double> level_penalty_range(std::vector<double> weights, double weight,
                                              double count) {
  constexpr double kHoldsNothing = 1e-9;
  const double row_weight = weight / count;
  if (weights.empty()) return {row_weight, row_weight};
  std::nth_element(weights.begin(), weights.begin() + length(weights) / 2, weights.end());
  const double median = weights[weights.size() / 2];
  const double largest =
      median * largest_level_penalty(median / row_weight, double(length(weights)));
  return {kHoldsNothing * median, std::max(largest, kLeastBesideLevels * weight)};
}

std::pair<double, double> level_penalty_range(const Priors& priors, const System& system,
                                              LevelRange levels) {
  std::vector<double> weights;
  for (const double norm : system.x_norms.segment(levels.first, levels.count))
    if (norm > 0) weights.push_back(square(norm));
  // Centring has taken a share of each level's weight from its column.
  const double count = double(length(weights));
  for (double& weight : weights)
    weight = weight * count / std::max(count - system.has_intercept, 1.0);
  return level_penalty_range(std::move(weights), system.weight, observations(priors, system));
}

Penalties Penalties::of(const Priors& priors, const System& system) {
  const Index size = system.x_norms.size();
  if (priors.stated.size() != size) refuse("the prior does not match the features");
  if (!priors.stated.is_diagonal() && !priors.learned.empty())
    refuse("beside a spline, prior_precision must be one number, or one for each feature");

  std::vector<LearnedPenalty> all = priors.learned;
  std::vector<StrengthRange> ranges;
  Vector is_plain = Vector::Ones(size);
  for (const LearnedPenalty& penalty : all) {
    check_penalty(penalty, size);
    is_plain(penalty.features).setZero();
    ranges.push_back(strength_range(penalty, system, 0));
  }
  Vector precision = Vector::Zero(size);
  if (priors.plain == Priors::Plain::stated && priors.stated.is_diagonal())
    precision = is_plain.cwiseProduct(priors.stated.diagonal) / priors.stated.noise;
  for (const Index j : priors.flat) {
    if (priors.stated.is_diagonal()) precision[j] = priors.stated.diagonal[j] / priors.stated.noise;
    is_plain[j] = 0;
  }
  if (!priors.pinned.empty()) {
    constexpr double kPinning = 1e10;  // times a column's squared norm
    const Vector norms = system.x_norms(priors.pinned), rounding = system.rounding()(priors.pinned);
    all.push_back({priors.pinned,
                   (norms.array() > rounding.array()).select(norms.cwiseAbs2(), system.weight)});
    ranges.push_back({std::log(kPinning), std::log(kPinning), std::log(kPinning)});
  }
  for (const LevelRange& levels : priors.categoricals) {
    if (priors.plain != Priors::Plain::shared || levels.count < kManyLevels) continue;
    LearnedPenalty of_levels;
    for (Index j = levels.first; j < levels.first + levels.count; ++j)
      if (std::exchange(is_plain[j], 0) > 0) of_levels.features.push_back(j);
    if (of_levels.features.empty()) continue;
    of_levels.base.setOnes(length(of_levels.features));
    all.push_back(std::move(of_levels));
    const auto [least, most] = level_penalty_range(priors, system, levels);
    const double start = std::clamp(system.weight / system.count(), least, most);
    ranges.push_back({std::log(start), std::log(least), std::log(most)});
  }
  Penalties penalties;
  if (priors.plain == Priors::Plain::shared && is_plain.any()) {
    LearnedPenalty& shared = all.emplace_back();
    for (Index j = 0; j < size; ++j) {
      if (is_plain[j] > 0) shared.features.push_back(j);
    }
    shared.base = Vector(system.standard_norms(priors.unscaled)(shared.features)).cwiseAbs2();
    StrengthRange range = strength_range(shared, system, -std::log(system.count()));
    // Beside a feature that dwarfs the noise, even a slight penalty would pass for noise.
    constexpr double kLeastPlain = 1e-13, kLeastPrecise = 1e-20;
    if (range.least < range.most)
      range.least = std::min(range.least, std::log(system.factored ? kLeastPrecise : kLeastPlain));
    const double coefficients = shared_coefficients(shared.features, priors, system);
    const double seen = observations(priors, system);
    range.most = std::min(range.most, std::log(largest_shared_penalty(seen, coefficients)));
    range.least = std::min(range.least, range.most);
    range.start = std::min(range.start, range.most);
    ranges.push_back(range);
    constexpr double kMargin = 100;  // above the search's own limit
    const double least = system.factored           ? kMargin * kLeastPrecise
                         : priors.unscaled.empty() ? kMargin * kLeastPlain
                                                   : kLeastBesideLevels;
    penalties.shared = {std::exp(range.start), shrinkage_allowance(seen, coefficients), least};
  }

  penalties.mean = priors.stated.mean;
  if (system.has_intercept) penalties.intercept = priors.intercept;
  if (priors.plain == Priors::Plain::stated && !priors.stated.is_diagonal())
    penalties.root = priors.stated.root / std::sqrt(priors.stated.noise);
  Vector has_row = precision;
  for (const LearnedPenalty& penalty : all) has_row(penalty.features).setOnes();
  Indices row_of(size);
  for (Index j = 0; j < size; ++j) {
    row_of[j] = length(penalties.features);
    if (has_row[j] > 0) penalties.features.push_back(j);
  }
  const Index diagonal = length(penalties.features);
  penalties.stated.setOnes(diagonal + penalties.root.rows() + penalties.has_intercept_row());
  penalties.stated.head(diagonal) = precision(penalties.features);
  if (penalties.has_intercept_row()) penalties.stated.tail<1>()[0] = 1 / priors.intercept[1];
  penalties.learned.setZero(penalties.rows(), length(all));
  penalties.least = penalties.most = Vector(length(all));
  for (Index k = 0; k < length(all); ++k) {
    const auto [start, least, most] = ranges[k];
    for (Index i = 0; i < all[k].base.size(); ++i)
      penalties.learned(row_of[all[k].features[i]], k) = std::exp(start) * all[k].base[i];
    penalties.least[k] = std::exp(least - start);
    penalties.most[k] = std::exp(most - start);
  }
  return penalties;
}

Prior Penalties::prior(const Vector& strengths) const {
  const Index diagonal = length(features);
  Vector entries = Vector::Zero(mean.size());
  entries(features) = strengths.head(diagonal);
  Prior found = Prior::from_diagonal(std::move(entries), mean);
  if (root.rows() > 0) {
    found.root = strengths.segment(diagonal, root.rows()).cwiseSqrt().asDiagonal() * root;
    found.diagonal = column_norms(found.root).cwiseAbs2();
  }
  if (!(found.diagonal.array() < kLargestSquare).all())
    refuse("prior_precision times the noise variance overflows. Rescale the data");
  return found;
}

Matrix Penalties::as_data() const {
  const Index size = mean.size(), diagonal = length(features);
  Matrix data = Matrix::Zero(rows(), size + 2);
  for (Index i = 0; i < diagonal; ++i) data(i, 1 + features[i]) = 1;
  if (root.rows() > 0) data.block(diagonal, 1, root.rows(), size) = root;
  data.col(size + 1) = data.middleCols(1, size) * mean;
  if (has_intercept_row()) {
    data(rows() - 1, 0) = 1;
    data(rows() - 1, size + 1) = intercept[0];
  }
  return data;
}

}  // namespace bayeslin
