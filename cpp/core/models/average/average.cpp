#include "core/models/average/average.hpp"

#include <numeric>

#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/models/average/subsets.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin {
namespace {

constexpr Index kMostTermsByDefault = 25, kMostTermsEnumerated = 35;
constexpr double kMostFlopsByDefault = 5e10;

// The features that a search sees, in its order. A feature that is constant, or that its own term
// makes redundant, has no coefficient in any subset.
struct TermLayout {
  // `terms` has the user's index of each term in the search. `starts` is as in SubsetSpace.
  Indices terms, starts{0};
  Precision::Deficient columns;

  TermLayout(const System& system, const Indices& widths) : terms(widths.size()) {
    Indices firsts(widths.size() + 1, 0);
    std::partial_sum(widths.begin(), widths.end(), firsts.begin() + 1);
    if (firsts.back() != system.features() || *std::min_element(widths.begin(), widths.end()) < 0)
      refuse("the terms do not match the features");
    // Enumeration decides the last term first, and of two copies it gives the coefficient to the
    // one that it decides first.
    std::iota(terms.rbegin(), terms.rend(), 0);
    std::stable_sort(terms.begin(), terms.end(),
                     [&](Index a, Index b) { return widths[a] < widths[b]; });
    const Vector rounding = system.rounding();
    std::vector<Matrix> shares;
    for (const Index term : terms) {
      Indices varying;
      for (Index j = firsts[term]; j < firsts[term + 1]; ++j) {
        if (system.x_norms[j] > rounding[j]) varying.push_back(j);
      }
      shares.push_back(add_term(system, varying, firsts[term], firsts[term + 1]));
      starts.push_back(length(columns.kept));
    }
    const Index dropped = length(columns.dropped);
    columns.dependence.setZero(starts.back(), dropped);
    for (Index t = 0, next = 0; t < length(terms); next += shares[t++].cols())
      columns.dependence.block(starts[t], next, shares[t].rows(), shares[t].cols()) = shares[t];
    // Only indicators can be redundant without being constant, and they are exact.
    constexpr double kIndicatorSlack = 1e-8;
    columns.slack.resize(dropped);
    for (Index i = 0; i < dropped; ++i) {
      columns.slack[i] = columns.dependence.col(i).isZero(0)
                             ? 8 * kEpsilon * std::abs(system.x_mean.origin[columns.dropped[i]])
                             : kIndicatorSlack;
    }
    columns.slack_per_leverage = system.x_norms(columns.dropped).cwiseMin(columns.slack);
  }

 private:
  // Returns the dependence of the term's dropped features on its kept ones.
  Matrix add_term(const System& system, const Indices& varying, Index first, Index end) {
    const Index size = length(varying);
    const UnitColumns unit(system, varying);
    RankReveal found{Indices(size), {}, {}, Matrix(size, 0), {}};
    if (size > 1) {
      const Matrix products = system.factored ? gram(unit.rows) : unit.products;
      found = reveal_by_cholesky(products, Matrix::Zero(size, 1), Vector::Zero(size));
    }
    const Index rank = length(found.kept);
    Matrix shares = Matrix::Zero(rank, end - first - rank);
    for (const Index j : found.kept) columns.kept.push_back(varying[j]);
    for (Index i = 0; i < length(found.dropped); ++i) {
      columns.dropped.push_back(varying[found.dropped[i]]);
      for (Index k = 0; k < rank; ++k) {
        shares(k, i) =
            found.dependence(k, i) * unit.norms[found.dropped[i]] / unit.norms[found.kept[k]];
      }
    }
    for (Index j = first; j < end; ++j) {
      if (!std::binary_search(varying.begin(), varying.end(), j)) columns.dropped.push_back(j);
    }
    return shares;
  }
};

// Builds the packed triangle that enumeration starts from, out of the fit on all the features. A
// column that was redundant in that fit is redundant here to full precision, even if the fit came
// from plain moments.
Vector triangle_of_full_fit(const Solution& full, Index t, const UnitColumns& columns,
                            double y_norm) {
  const Index d = columns.size();
  const Matrix root = full.precision->dense_root();
  Matrix rows = Matrix::Zero(root.rows() + 1, d + 1), upper = Matrix::Zero(d + 1, d + 1);
  for (Index j = 0; j < d; ++j)
    rows.col(d - 1 - j).head(root.rows()) = root.col(columns.features[j]) / columns.norms[j];
  rows.col(d).head(root.rows()) = product(root, full.coef.col(t)) / y_norm;
  rows(root.rows(), d) = std::sqrt(full.rss[t]) / y_norm;
  absorb_rows(upper, rows);
  Vector triangle(packed(d + 1));
  for (Index i = 0; i <= d; ++i) {
    for (Index j = 0; j <= i; ++j) triangle[packed(i) + j] = upper(d - i, d - j);
  }
  return triangle;
}

// Returns R with (RᵀR)⁻¹ = covariance / noise, on unit columns. Rounding can leave the covariance a
// little short of positive definite. Its diagonal is raised to mend that, and `error` is set to the
// most that this adds to a typical row's variance, as a share of it.
Matrix precision_root_of(const SubsetMixture& mixture, double& error) {
  constexpr double kLeastVariance = 1e-30;  // for a feature that is never in
  const Index d = mixture.mean.size();
  Matrix reversed(d, d);
  error = 0;
  for (double raise = 4 * kEpsilon; d > 0; raise *= 8) {
    if (raise > 1) refuse("the features are too nearly dependent. Remove the redundant ones");
    for (Index j = 0; j < d; ++j) {
      for (Index i = 0; i <= j; ++i)
        reversed(d - 1 - j, d - 1 - i) = mixture.covariance[packed(j) + i] / mixture.noise;
    }
    reversed.diagonal() = reversed.diagonal().cwiseMax(kLeastVariance) * (1 + raise);
    error = raise * reversed.trace();
    if (cholesky(reversed)) break;
  }
  Matrix whitener = Matrix::Zero(d, d);
  for (Index j = 0; j < d; ++j) {
    for (Index i = 0; i <= j; ++i) whitener(i, j) = reversed(d - 1 - j, d - 1 - i);
  }
  return d > 0 ? invert_upper(whitener) : whitener;
}

Posterior matching_posterior(const SubsetMixture& mixture, const UnitColumns& columns,
                             const TermLayout& layout, Index t, double y_norm) {
  const System& system = columns.system;
  const Index d = system.features();
  Solution solution;
  solution.coef = Matrix::Zero(d, 1);
  for (Index j = 0; j < columns.size(); ++j)
    solution.coef(columns.features[j], 0) = mixture.mean[j] * y_norm / columns.norms[j];
  require_finite_coef(solution.coef);
  const double noise = std::max(mixture.noise * y_norm * y_norm, kSmallestSquare);
  solution.rss = Vector::Constant(1, noise * system.free_weight());
  solution.precision = std::make_shared<Precision>();

  // A precision of full rank has its features in their own order.
  const bool is_full = layout.columns.dropped.empty();
  SubsetMixture ordered = mixture;
  for (Index j = 0; j < d && is_full; ++j) {
    for (Index i = 0; i <= j; ++i) {
      const auto [low, high] = std::minmax(columns.features[i], columns.features[j]);
      ordered.covariance[packed(high) + low] = mixture.covariance[packed(j) + i];
    }
  }
  double error;
  solution.precision->root = precision_root_of(ordered, error);
  solution.precision->root *= (is_full ? system.x_norms : columns.norms).asDiagonal();
  if (!is_full) solution.precision->form = layout.columns;
  // A variance needs only as many digits as the noise does, and precise moments would not add any.
  if (error >= Accuracy::kTrustedNoise) solution.error = Accuracy::kTrustedCoef;

  Posterior posterior = Posterior::from_solution(system, t, solution, 0, Prior::isotropic(d, 0));
  posterior.prior.noise = noise;
  posterior.learn_noise_with(system.free_weight());
  return posterior;
}

// Returns each term that has parents, with those parents, all numbered as in the search.
std::vector<std::pair<Index, Indices>> interactions_in(const TermLayout& layout,
                                                       const std::vector<Indices>& parents) {
  Indices places(layout.terms.size());
  for (Index term = 0; term < length(places); ++term) places[layout.terms[term]] = term;
  std::vector<std::pair<Index, Indices>> interactions;
  for (Index term = 0; term < length(parents); ++term) {
    Indices found;
    for (const Index parent : parents[term]) found.push_back(places.at(parent));
    if (!found.empty()) interactions.emplace_back(places.at(term), std::move(found));
  }
  return interactions;
}

bool chooses_to_enumerate(const SubsetSpace& space, std::optional<bool> asked) {
  if (asked == true && space.terms() > kMostTermsEnumerated) {
    refuse("there are 2^", space.terms(), " subsets, and at most 2^", kMostTermsEnumerated,
           " can be visited. Sample them instead");
  }
  return asked.value_or(space.terms() <= kMostTermsByDefault &&
                        (space.starts.back() <= kMostTermsByDefault ||
                         enumeration_flops(space) <= kMostFlopsByDefault));
}

}  // namespace

std::vector<ModelAverage> average_models(const Moments& moments, const AverageOptions& options) {
  Solver solver(System(moments, options.fit_intercept));
  const System& system = solver.system();
  const Index d = system.features();
  system.require_resolved_targets();
  const double free = system.free_weight(), count = system.count();
  if (!(free > 2)) {
    refuse("averaging needs more than ", 2 + int(system.has_intercept),
           " rows for the noise to have ", "a mean, but there are n_samples = ", count);
  }
  require_memory(double(d), double(d), kWorkingCopies);
  const TermLayout layout(system, options.widths);
  const UnitColumns columns(system, layout.columns.kept);
  const Solution full = solver.solve(Prior::isotropic(d, 0), 0, system.targets());
  const SubsetSpace space{layout.starts,
                          full.precision->rank(),
                          free,
                          options.g.value_or(count),
                          std::log(options.prior_inclusion) - std::log1p(-options.prior_inclusion),
                          interactions_in(layout, options.parents)};
  const bool is_exact = chooses_to_enumerate(space, options.enumerates);

  std::vector<ModelAverage> averages;
  for (Index t = 0; t < system.targets(); ++t) {
    constexpr double kRedundantNorm = 1e-10;
    const double y_norm = system.y_norms[t] > 0 ? system.y_norms[t] : std::sqrt(full.rss[t]);
    const double tolerance = full.precision->rank() < columns.size() ? kRedundantNorm : 0;
    const SubsetAverage found =
        is_exact
            ? enumerate_subsets(space, triangle_of_full_fit(full, t, columns, y_norm), tolerance)
            : sample_subsets(space, columns, t, options.sweeps, options.seed);
    ModelAverage average{matching_posterior(found.mixture, columns, layout, t, y_norm),
                         Vector(space.terms()),
                         Matrix(length(found.best), space.terms()),
                         Vector(length(found.best)),
                         found.sampling_error,
                         is_exact};
    Accuracy& accuracy = average.posterior.accuracy;
    accuracy.coef = std::max(accuracy.coef, full.error);
    // The chains work on cross-products, whatever the moments hold.
    if (!is_exact && system.factored && !system.is_wide())
      accuracy.coef = std::max(accuracy.coef, square(full.error) / kEpsilon);
    accuracy.noise = full.noise_error[t] * std::min(full.rss[t] / average.posterior.rss, 1.0);
    for (Index term = 0; term < space.terms(); ++term) {
      average.inclusion[layout.terms[term]] = std::min(found.mixture.inclusion[term], 1.0);
      for (Index i = 0; i < length(found.best); ++i)
        average.best(i, layout.terms[term]) = found.best[i].second[term];
    }
    for (Index i = 0; i < length(found.best); ++i)
      average.best_probability[i] = std::exp(found.best[i].first);
    averages.push_back(std::move(average));
  }
  return averages;
}

}  // namespace bayeslin
