#include "core/fit/largest_categorical.hpp"

#include "core/groups/learn.hpp"
#include "core/linalg/products.hpp"
#include "core/terms/shrinkage.hpp"

namespace bayeslin {
namespace {

// The means of the other features and y in each level, and their scatter about those means.
hierarchical::Summary summary_by_level(const System& system, Index target, LevelRange levels,
                                       const Indices& others) {
  const Index width = length(others) + 1;
  hierarchical::Summary summary = hierarchical::Summary::empty(width, {}, levels.count);
  summary.scaling = system.scaling;
  summary.origin << system.x_mean.origin(others), system.y_mean.origin[target];
  const Vector with_y = system.y.col(target)(others);
  summary.scatter << system.x(others, others), with_y, with_y.transpose(),
      square(system.y_norms[target]);
  Matrix between = Matrix::Zero(width, levels.count);
  for (Index g = 0; g < levels.count; ++g) {
    const Index j = levels.first + g;
    const double weight = system.weight * (system.x_mean.origin[j] + system.x_mean.offset[j]);
    if (system.x_norms[j] == 0 || !(weight > 0)) continue;
    summary.table.col(g) << weight, system.x.col(j)(others) / weight, system.y(j, target) / weight;
    between.col(g) = std::sqrt(weight) * summary.table.col(g).tail(width);
  }
  summary.scatter -= row_gram(between);
  return summary;
}

// The same priors, for the features that are left without these levels.
Priors without_levels(const Priors& priors, LevelRange levels) {
  const auto moved = [&](Index j) { return j < levels.first ? j : j - levels.count; };
  Priors rest{Prior::isotropic(priors.stated.size() - levels.count, 0), priors.plain, priors.noise};
  rest.learned = priors.learned;
  for (LearnedPenalty& penalty : rest.learned)
    for (Index& j : penalty.features) j = moved(j);
  for (const Index j : priors.unscaled)
    if (j < levels.first || j >= levels.first + levels.count) rest.unscaled.push_back(moved(j));
  for (const LevelRange& other : priors.categoricals)
    if (other.first != levels.first) rest.categoricals.push_back({moved(other.first), other.count});
  return rest;
}

}  // namespace

std::optional<evidence::LearnedPrior> learn_by_largest_categorical(const System& system,
                                                                   Index target,
                                                                   const Priors& priors) {
  constexpr Index kFewestLevels = 48, kMostSteps = 200;  // with fewer, the dense solver is quicker
  constexpr double kSpareRows = 1.2;     // for each feature: with fewer, the noise needs a reserve
  constexpr double kLeastWithin = 1e-6;  // of y's squares: less would be lost in the subtraction
  LevelRange levels{0, 0};
  for (const LevelRange& range : priors.categoricals)
    levels = range.count > levels.count ? range : levels;
  const Index size = system.features();
  if (priors.plain != Priors::Plain::shared || levels.count < kFewestLevels || system.factored ||
      !system.has_intercept || system.uncounted != 0 || priors.intercept.size() > 0 ||
      !priors.flat.empty() || !(system.count() > kSpareRows * double(size))) {
    return std::nullopt;
  }
  if (evidence::weakest_direction(system, priors) < evidence::kNearlyDependent) return std::nullopt;
  Indices others;
  for (Index j = 0; j < size; ++j)
    if (j < levels.first || j >= levels.first + levels.count) others.push_back(j);
  const hierarchical::Summary summary = summary_by_level(system, target, levels, others);
  if (!(summary.scatter.bottomRightCorner<1, 1>()(0) >
        kLeastWithin * square(system.y_norms[target])))
    return std::nullopt;

  // A group term's scale is relative to a row of mean weight.
  const double row_weight = system.weight / system.count();
  hierarchical::Factor factor{levels.count, {}, {}, {{0}}};
  factor.limit_scale(level_penalty_range(priors, system, levels), row_weight);
  hierarchical::Options options;
  for (const Index j : others) options.feature_names.push_back(as_text(j));
  const hierarchical::WhitenedDesign design(hierarchical::reduce(summary), {factor}, options,
                                            without_levels(priors, levels));
  const hierarchical::Learned learned = hierarchical::learn(design, kMostSteps);
  if (!std::isfinite(learned.value)) return std::nullopt;

  Vector diagonal =
      Vector::Constant(size, row_weight / square(learned.minimum.shapes[0].scales[0]));
  diagonal(others) = design.penalties.prior(learned.strengths).diagonal;
  Prior prior = Prior::from_diagonal(std::move(diagonal), Vector::Zero(size));
  prior.noise = priors.noise.value_or(1);
  return evidence::LearnedPrior{std::move(prior), std::nullopt, priors.noise.has_value()};
}

}  // namespace bayeslin
