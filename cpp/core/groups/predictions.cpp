// Predictions from a hierarchical fit: for new rows, and for one group's regression line.
#include "core/data/checks.hpp"
#include "core/data/pass.hpp"
#include "core/groups/dofs.hpp"
#include "core/groups/effect_covariance.hpp"
#include "core/kernels/householder.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/posterior/row_map.hpp"

namespace bayeslin::hierarchical {
namespace {

// Returns the variance of Σ loadings · v + fixed · β, less the variance of fixed · β alone, over
// σ².
double effects_variance(const Fit& fit, const EffectCovariance& of_effects,
                        const std::vector<Loading>& loadings, const double* fixed,
                        Index fixed_stride) {
  double variance = 0;
  for (Index a = 0; a < length(loadings); ++a) {
    const Index effect = loadings[a].effect;
    if (effect < 0) continue;
    Index stride = 1;
    const double* const border = fit.covariance.border_of(effect, stride);
    double others = 0;
    for (Index j = 0; j < fit.covariance.border; ++j)
      others += border[j * stride] * fixed[j * fixed_stride];
    for (Index b = 0; b < a; ++b) {
      if (loadings[b].effect < 0) continue;
      others += loadings[b].value * of_effects(fit, loadings[b].effect, effect);
    }
    const double diagonal_term = loadings[a].value * of_effects(fit, effect, effect);
    variance += loadings[a].value * (diagonal_term + 2 * others);
  }
  return variance;
}

// Prefetches the groups' entries. Rows come in any order, so each would otherwise wait on a cache
// miss.
void fetch_groups(const Fit& fit, const FittedFactor& factor, const Code* codes, Index count,
                  bool with_covariance) {
  const auto fetch = [](const double* entry) { Prefetcher(entry, 0, 0).advance(); };
  for (Index i = 0; i < count; ++i) {
    if (codes[i] >= factor.groups) refuse("a row belongs to no group");
    if (codes[i] < 0) continue;
    const Index effect = factor.first + codes[i] * factor.size();
    fetch(&fit.effects[effect]);
    if (!with_covariance || effect >= fit.covariance.sparse()) continue;
    const Index end =
        fit.covariance.offset(std::min(effect + factor.size(), fit.covariance.sparse()));
    const Index start = fit.covariance.offset(effect);
    for (const Index at : {start, (start + end) / 2, end - 1}) fetch(&fit.covariance.values[at]);
  }
}

// Returns the upper-triangular R with RᵀR the inverse of `covariance`.
Matrix precision_root(const Matrix& covariance) {
  Matrix reversed = covariance.reverse();
  if (!cholesky(reversed))
    refuse("this line is so nearly determined in some direction that it has no posterior");
  return invert_upper(Matrix(reversed.reverse().transpose()));
}

// Returns the map from [1, x - centre] to the population's line, to each factor's loadings on v,
// and with `links`, to the loadings on β and to the line's covariance with β.
Matrix map_of_rows(const Fit& fit, const Matrix* links) {
  const Index d = fit.features(), p = links ? links->cols() : 0;
  Index slots = 0;
  for (const FittedFactor& factor : fit.factors) slots += factor.size();
  Matrix map = Matrix::Zero(d + 1, 1 + slots + 2 * p);
  map.col(0) << fit.level, fit.coef;
  Index at = 1;
  for (const FittedFactor& factor : fit.factors) {
    for (Index k = 0; k < factor.size(); ++k)
      map.row(k ? 1 + factor.varying[k - 1] : 0).segment(at, factor.size()) =
          factor.centred_root.row(k);
    at += factor.size();
  }
  if (p > 0) map.rightCols(2 * p) << fit.fixed_map, *links;
  return map;
}

}  // namespace

// Makes the stds infinite for the rows that break a dependence, or move a constant feature.
void Fit::widen_undetermined(const Rows& rows, double* stds) const {
  constexpr double kSlack = 1e-6;
  const Indices &kept = redundancy.kept, &dropped = redundancy.dropped;
  if (dropped.empty() && constant.empty()) return;
  const BlockVisit visit = [&](Index first, Block& block, Upcoming) {
    const auto x = block.view();
    Eigen::Map<Vector> found(stds + first, block.rows());
    const Matrix implied = product(x(Eigen::all, kept), redundancy.dependence);
    for (Index j = 0; j < length(dropped); ++j) {
      const auto actual = x.col(dropped[j]).array();
      const auto allowed = redundancy.slack[j] + kSlack * actual.abs();
      found = ((actual - implied.col(j).array()).abs() > allowed).select(kInfinity, found);
    }
    for (const Index j : constant) {
      const double allowed = kRoundingOfConstant * std::abs(centre[j]);
      found = (x.col(j).array().abs() > allowed).select(kInfinity, found);
    }
  };
  for_each_block(rows, centre, 2 * double(redundancy.dependence.size()),
                 [&](Index) { return visit; });
}

void Fit::predict(const Rows& rows, const std::vector<const Code*>& codes, double* means,
                  double* stds, double* row_dofs, bool include_noise) const {
  const Index d = features(), p = fixed_map.cols();
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but ", d, " are expected");
  // With this many groups in each factor, the quicker rule gives the same intervals to three
  // digits. The other costs p² for each row, so a wide model settles for two.
  constexpr Index kWide = 128;
  const Index many_groups = p > kWide ? 100 : 2000;
  const bool wants_mean_dofs =
      stds && !include_noise && counted_dofs.size() == 0 &&
      std::any_of(factors.begin(), factors.end(),
                  [&](const FittedFactor& factor) { return factor.groups < many_groups; });
  if (wants_mean_dofs) covariance_rates();
  const EffectCovariance* const of_effects = stds ? &effect_covariance() : nullptr;
  const Matrix map = map_of_rows(*this, stds ? &of_effects->to_links() : nullptr);
  const SplitRows split(rows);
  const RowMap row_map(split, {centre, Vector::Zero(d)}, map.bottomRows(d), map.row(0),
                       RowMap::Use::values);
  const auto visit = [&](Index first, Block& block, Block& mapped) {
    const Index count = block.rows();
    for (Index f = 0; f < length(factors); ++f)
      fetch_groups(*this, factors[f], codes[f] + first, count, stds != nullptr);
    double size = 0;
    for (Index j = 0; j < block.columns(); ++j) size += squared_norm(block.column(j), count);
    if (!(size < 0.25 * square(kLargestValue))) check_rows(rows, first, count);
    row_map.apply(first, block, mapped);
    Eigen::Map<Vector> mean(means + first, count);
    mean = mapped.view().col(0);
    const Index first_fixed = map.cols() - 2 * p;
    Vector variances = Vector::Zero(stds ? count : 0);
    for (Index j = first_fixed; stds && j < first_fixed + p; ++j)
      add_products(1, mapped.column(j), mapped.column(j + p), count, variances.data());
    std::vector<Loading> loadings;
    std::optional<MeanDofs> mean_dofs;
    if (wants_mean_dofs) mean_dofs.emplace(*this);
    for (Index i = 0; i < count; ++i) {
      loadings.clear();
      // The variance from new groups, and half the variance of its estimate.
      double unseen = 0, uncertainty = 0;
      for (Index f = 0, slot = 1; f < length(factors); ++f) {
        const FittedFactor& factor = factors[f];
        const Index q = factor.size(), group = codes[f][first + i];
        double spread = 0;
        for (Index k = 0; k < q; ++k) {
          const double value = mapped.column(slot++)[i];
          if (group < 0) {
            spread += square(value);
            if (mean_dofs) loadings.push_back({-1, value});
            continue;
          }
          const Index effect = factor.first + group * q + k;
          mean[i] += value * effects[effect];
          if (stds) loadings.push_back({effect, value});
        }
        unseen += spread;
        uncertainty += square(spread) / double(factor.groups - 1);
      }
      if (!stds) continue;
      const double* const fixed = mapped.column(first_fixed) + i;
      const double known =
          variances[i] + effects_variance(*this, *of_effects, loadings, fixed, mapped.stride());
      const double rest = std::max(known, 0.0) + include_noise, total = rest + unseen;
      stds[first + i] = total < kInfinity ? std::sqrt(noise) * std::sqrt(total) : kInfinity;
      if (mean_dofs) {
        row_dofs[first + i] = (*mean_dofs)(fixed, mapped.stride(), loadings, total);
        continue;
      }
      // Welch and Satterthwaite's rule for a sum of estimated variances.
      const double joint = square(total) / (uncertainty + square(rest) / dof);
      row_dofs[first + i] = joint < dof ? joint : dof;
    }
    if (!mean.allFinite()) refuse("a prediction overflows. Rescale the data");
  };
  const double flops = row_map.flops_per_row() + (stds ? 200 : 50);
  for_each_block(split.plain, split.plain_part(centre), flops, [&](Index capacity) {
    return [&, mapped = Block(capacity, map.cols())](Index first, Block& block, Upcoming) mutable {
      visit(first, block, mapped);
    };
  });
  if (stds) widen_undetermined(rows, stds);
}

Matrix Fit::conditional(const Rows& rows, const std::vector<const Code*>& codes) const {
  const Index d = features();
  const Matrix map = map_of_rows(*this, nullptr);
  Matrix mapped(map.cols(), rows.rows()), found = Matrix::Zero(rows.rows(), 4);
  bayeslin::predict(rows, {{centre, Vector::Zero(d)}, map.bottomRows(d), map.row(0)},
                    {mapped.data(), map.cols()});
  constexpr Index kRows = 4096;
  const EffectCovariance& of_effects = effect_covariance();
  parallel_for(ceil_divide(rows.rows(), kRows), 200.0 * double(rows.rows()), [&](Index task) {
    std::vector<Loading> loadings;
    for (Index i = task * kRows; i < std::min(rows.rows(), (task + 1) * kRows);
         ++i, loadings.clear()) {
      double mean = mapped(0, i), variance = 0, skew = 0, of_new = 0;
      for (Index f = 0, slot = 1; f < length(factors); ++f) {
        if (codes[f][i] >= factors[f].groups) refuse("a row belongs to no group");
        for (Index k = 0; k < factors[f].size(); ++k) {
          const double value = mapped(slot++, i);
          if (codes[f][i] < 0) {
            of_new += square(value);
            continue;
          }
          const Index effect = factors[f].first + codes[f][i] * factors[f].size() + k;
          mean += value * effects[effect];
          if (skews.size() > 0) skew += value * skews[effect];
          variance += square(value) * of_effects.given_fixed(*this, effect, effect);
          for (const Loading& other : loadings)
            variance +=
                2 * value * other.value * of_effects.given_fixed(*this, other.effect, effect);
          loadings.push_back({effect, value});
        }
      }
      found.row(i) << mean, noise * std::max(variance, 0.0), skew, noise * of_new;
    }
  });
  return found;
}

Posterior Fit::unpenalised_line(const Indices& groups) const {
  const Index d = features(), p = fixed_map.cols();
  const auto& [kept, dropped, dependence, slack] = redundancy;
  // [level, coef] = map · [β, v of each factor], where a new group's v is a draw from the prior.
  Indices entries;
  for (Index j = 0; j < p; ++j) entries.push_back(effects.size() + j);
  Index size = p;
  for (const FittedFactor& factor : factors) size += factor.size();
  Matrix map = Matrix::Zero(d + 1, size);
  map.leftCols(p) = fixed_map;
  Vector mean(d + 1);
  mean[0] = level;
  mean.tail(d) = coef;
  bool has_level = has_intercept;
  for (Index f = 0; f < length(factors); ++f) {
    const FittedFactor& factor = factors[f];
    const Index q = factor.size(), first = length(entries);
    if (groups.at(f) >= factor.groups) refuse("there is no such group");
    for (Index k = 0; k < q; ++k) {
      map.row(k ? 1 + factor.varying[k - 1] : 0).segment(first, q) = factor.centred_root.row(k);
      entries.push_back(groups[f] < 0 ? -1 : factor.first + groups[f] * q + k);
    }
    has_level = has_level || !factor.root.row(0).isZero(0);
  }
  Matrix joint = Matrix::Identity(size, size);
  for (Index a = 0; a < size; ++a) {
    if (entries[a] < 0) continue;
    if (a >= p) mean += effects[entries[a]] * map.col(a);
    for (Index b = 0; b < size; ++b) {
      if (entries[b] >= 0) joint(a, b) = effect_covariance()(*this, entries[a], entries[b]);
    }
  }

  // Within the span of the rows, a redundant feature's slope acts through the features that it is
  // made of.
  const Index rank = length(kept);
  Matrix kept_map(size, has_level + rank);
  if (has_level) kept_map.col(0) = map.row(0);
  for (Index i = 0; i < rank; ++i) {
    kept_map.col(has_level + i) = map.row(1 + kept[i]);
    for (Index j = 0; j < length(dropped); ++j)
      kept_map.col(has_level + i) += dependence(i, j) * map.row(1 + dropped[j]).transpose();
  }
  // A full precision has the features in their order.
  if (dropped.empty()) kept_map.rightCols(d) = map.bottomRows(d).transpose();
  const Vector unscale = column_norms(kept_map).cwiseInverse();
  kept_map = kept_map * unscale.asDiagonal();
  const Matrix root =
      precision_root(transposed_product(kept_map, product(joint, kept_map))) * unscale.asDiagonal();
  return posterior_from(root, mean, has_level);
}

// `root` is the root of the precision of the level and the kept features, which are in their
// original order if none is dropped. `mean` is the mean of the level and all the features.
Posterior Fit::posterior_from(const Matrix& root, const Vector& mean, bool has_level) const {
  const auto& [kept, dropped, dependence, slack] = redundancy;
  const Index d = features(), rank = length(kept);
  Posterior posterior;
  posterior.has_intercept = has_level;
  posterior.coef = mean.tail(d);
  posterior.weight = has_level ? square(root(0, 0)) : weight;
  posterior.mean = Centre::zero(d);
  if (has_level) {
    // The point at which the line's height is independent of its slopes.
    Vector shift = Vector::Zero(d);
    for (Index i = 0; i < rank; ++i) {
      const double step = shift[dropped.empty() ? i : kept[i]] = root(0, 1 + i) / root(0, 0);
      for (Index j = 0; j < length(dropped); ++j) shift[dropped[j]] += dependence(i, j) * step;
    }
    posterior.mean.origin = centre;
    posterior.mean.move(shift);
    posterior.pass_through({mean[0] + shift.dot(posterior.coef), 0});
  }
  const auto precision = std::make_shared<Precision>();
  precision->root = root.bottomRightCorner(rank, rank);
  if (!dropped.empty())
    precision->form = Precision::Deficient{kept, dropped, dependence, slack, slack};
  posterior.precision = precision;
  posterior.prior = Prior::isotropic(d, 0);
  posterior.prior.noise = noise;
  posterior.accuracy.coef = accuracy.coef;
  return posterior;
}

Posterior Fit::population_posterior() const {
  const Index d = features(), p = fixed_map.cols();
  Indices rows(has_intercept, 0);
  for (const Index j : redundancy.kept) rows.push_back(1 + j);
  // These rows of the map are a triangle, so the root is found without squaring their condition
  // number.
  const Matrix triangle = fixed_map(rows, Eigen::all);
  Matrix root =
      product(precision_root(covariance.corner.bottomRightCorner(p, p)), invert_upper(triangle));
  if (redundancy.dropped.empty() && !std::is_sorted(rows.begin(), rows.end())) {
    Matrix in_order(p, p);
    for (Index i = 0; i < p; ++i) in_order.col(rows[i] - !has_intercept) = root.col(i);
    root.setZero();
    absorb_rows(root, in_order);
  }
  require_intact(root.allFinite() && (root.diagonal().array() > 0).all(), "the fit");
  Vector mean(d + 1);
  mean << level, coef;
  Posterior posterior = posterior_from(root, mean, has_intercept);
  if (const auto* deficient = posterior.precision->deficient()) {
    // A contrast has no natural size, so the tolerance within which it must satisfy a dependence
    // grows with its leverage.
    auto precision = std::make_shared<Precision>(*posterior.precision);
    const Vector sizes = centre.cwiseAbs(), kept = sizes(deficient->kept);
    auto& form = std::get<Precision::Deficient>(precision->form);
    form.slack_per_leverage = std::sqrt(weight) * redundancy.slack;
    form.slack =
        8 * kEpsilon * (sizes(form.dropped) + form.dependence.cwiseAbs().transpose() * kept);
    posterior.precision = precision;
  }
  if (penalties.size() > 0) posterior.prior = Prior::from_diagonal(penalties, prior_mean);
  posterior.prior.noise = noise;
  // The posterior's `weight` is the precision of its level, so the count of rows is kept here.
  posterior.scaling.count = weight;
  posterior.accuracy = accuracy;
  posterior.log_evidence = -criterion / 2;
  if (dof < kInfinity) posterior.learn_noise_with(std::max(dof, 2 * kNoDof));
  return posterior;
}

Posterior Fit::line(const Indices& groups) const {
  Posterior posterior = unpenalised_line(groups);
  if (!redundancy.dropped.empty()) return posterior;
  // If a stream forgot all of this group's rows, it would be left with the line of a new group.
  const Posterior population = unpenalised_line(Indices(factors.size(), -1));
  const Matrix& root = population.precision->root;
  posterior.prior = {column_norms(root).cwiseAbs2(), root, population.coef, noise,
                     population.precision->log_det()};
  return posterior;
}

}  // namespace bayeslin::hierarchical
