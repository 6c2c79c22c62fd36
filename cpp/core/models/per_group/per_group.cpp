#include "core/models/per_group/per_group.hpp"

#include <atomic>
#include <mutex>
#include <numeric>

#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/data/transposed.hpp"
#include "core/models/per_group/quick_solve.hpp"

namespace bayeslin {
namespace {

constexpr double kNoFit = std::numeric_limits<double>::quiet_NaN();

// Calls visit(first, end) on threads, for a few groups at a time.
template <class Visit>
void for_few_groups(Index groups, const GroupModel& model, double other_flops, Visit visit) {
  constexpr double kFlopsOfAnyFit = 3e4;
  const double size = double(model.columns.size()), flops = kFlopsOfAnyFit + size * size * size;
  const Index step = std::clamp<Index>(groups / 256, 1, 1024);
  parallel_for(ceil_divide(groups, step), flops * double(groups) + other_flops,
               [&](Index i) { visit(i * step, std::min(groups, (i + 1) * step)); });
}

// Returns nothing if a separate fit of the group would be refused, and then sets `reason` to say
// why.
std::optional<GroupFit> try_fit(const GroupModel& model, const Moments& moments,
                                std::string& reason) {
  poll_interrupt();
  if (moments.weight == 0) return std::nullopt;
  try {
    return model.fit(moments);
  } catch (const std::invalid_argument& refusal) {
    if (reason.empty()) reason = refusal.what();
    return std::nullopt;
  }
}

template <class IsConstant>
GroupStatus status_of(const GroupModel& model, GroupView group, bool has_dof, bool is_deficient,
                      IsConstant is_constant) {
  if (!has_dof || group.rows() == 1) return GroupStatus::too_few_rows;
  for (Index j = 0; j < length(model.columns); ++j) {
    if (is_constant(j) &&
        (is_deficient || !std::binary_search(model.indicators.begin(), model.indicators.end(), j)))
      return GroupStatus::constant_column;
  }
  return is_deficient ? GroupStatus::redundant_columns : GroupStatus::ok;
}

GroupStatus status_of(const GroupModel& model, GroupView group, const Moments& moments,
                      const GroupFit& fit) {
  bool has_dof = true, is_deficient = false;
  for (const Posterior& posterior : fit.posteriors) {
    has_dof = has_dof && posterior.dof > 0;
    is_deficient = is_deficient || posterior.precision->deficient();
  }
  const GroupStatus status = status_of(model, group, has_dof, is_deficient, [&](Index j) {
    const Matrix& second = moments.second_moments;
    const double mean_squares = moments.weight * square(moments.mean.origin[j]);
    const double spread = moments.precise ? second.col(j).squaredNorm() : second(j, j);
    return model.fit_intercept ? spread <= square(kEpsilon) * mean_squares
                               : spread + mean_squares == 0;
  });
  if (status == GroupStatus::too_few_rows) return status;
  if (!fit.has_converged) return GroupStatus::not_converged;
  return fit.is_accurate ? status : GroupStatus::inaccurate;
}

// Calls use(i, t, posterior) for each target of each of `count` groups that has a fit, and
// whose residuals were large enough to measure.
template <class GroupAt, class Use>
GroupUncertainty for_posteriors(const GroupModel& model, const GroupSources& sources, Index count,
                                double other_flops, GroupAt group_at, Use use) {
  if (!model.has_posteriors) refuse("this model has no posterior");
  GroupUncertainty uncertainty{Matrix::Zero(sources.moments.targets, count)};
  std::atomic<bool> trusts_noise{true};
  for_few_groups(count, model, other_flops, [&](Index first, Index end) {
    std::string reason;
    for (Index i = first; i < end; ++i) {
      const auto fit = try_fit(model, sources.of(group_at(i), model), reason);
      for (Index t = 0; fit && t < length(fit->posteriors); ++t) {
        uncertainty.dof(t, i) = fit->posteriors[t].dof;
        if (fit->posteriors[t].accuracy.trusts_noise()) {
          use(i, t, fit->posteriors[t]);
        } else {
          trusts_noise = false;
        }
      }
    }
  });
  uncertainty.trusts_noise = trusts_noise;
  return uncertainty;
}

void require_features(const GroupModel& model, const Rows& rows) {
  if (rows.columns() != length(model.columns))
    refuse("X has ", rows.columns(), " features, but ", model.columns.size(), " are expected");
}

}  // namespace

GroupFit GroupFit::of(std::vector<Posterior> posteriors, bool wants_precise) {
  const Index targets = length(posteriors);
  GroupFit fit{Matrix(posteriors.at(0).features(), targets), Vector(targets), {}, wants_precise};
  for (Index t = 0; t < targets; ++t) {
    fit.coef.col(t) = posteriors[t].coef;
    fit.intercept[t] = posteriors[t].intercept;
    fit.wants_precise = fit.wants_precise || posteriors[t].accuracy.wants_more_digits();
    fit.is_accurate = fit.is_accurate && posteriors[t].accuracy.trusts_coef();
  }
  fit.posteriors = std::move(posteriors);
  return fit;
}

Moments GroupSources::of(Index g, const GroupModel& model) const {
  if (g < 0 || g >= moments.groups()) refuse("there is no group ", g);
  Moments group_moments = has_precise(g) ? precise->group(places[g]) : moments.group(g);
  return length(model.columns) == group_moments.features
             ? group_moments
             : group_moments.with_features(model.columns);
}

std::string fit_groups(const GroupModel& model, const GroupSources& sources, GroupResults results) {
  const GroupedMoments& moments = sources.moments;
  const Index d = length(model.columns), size = (d + 1) * moments.targets;
  const bool may_be_quick = model.penalty && d <= QuickSolve::kMostFeatures && !moments.precise;
  std::string first_reason;
  Index first_refused = moments.groups();
  std::mutex mutex;
  for_few_groups(moments.groups(), model, 0, [&](Index first, Index end) {
    QuickSolve quick(model.columns, moments.features, model.fit_intercept,
                     model.penalty.value_or(0));
    std::string reason;
    for (Index g = first; g < end; ++g) {
      if (sources.precise && !sources.has_precise(g)) continue;
      const GroupView group = moments[g];
      double* const out = results.parameters + g * size;
      results.wants_precise[g] = false;
      if (may_be_quick && !sources.precise && group.weight() > 0 && quick.run(group, out)) {
        const bool is_flat = model.penalty == 0.0;
        const double dof = moments.count(g) - double(quick.rank() + model.fit_intercept);
        results.status[g] =
            status_of(model, group, !is_flat || dof > kNoDof, is_flat && quick.rank() < d,
                      [&](Index j) { return quick.is_constant(j); });
        continue;
      }
      const Moments group_moments = sources.of(g, model);
      const auto fit = try_fit(model, group_moments, reason);
      if (!fit) {
        std::fill_n(out, size, kNoFit);
        results.status[g] = group.weight() > 0 ? GroupStatus::refused : GroupStatus::no_rows;
        continue;
      }
      Eigen::Map<Matrix> parameters(out, d + 1, moments.targets);
      parameters.topRows(d) = fit->coef;
      parameters.row(d) = fit->intercept;
      results.status[g] = status_of(model, group, group_moments, *fit);
      // A separate fit of wide rows starts from precise moments.
      const bool is_wide = model.has_posteriors && group_moments.rows < d;
      results.wants_precise[g] = !group_moments.precise && (fit->wants_precise || is_wide);
    }
    const std::lock_guard lock(mutex);
    if (reason.empty() || first > first_refused) return;
    first_reason = reason;
    first_refused = first;
  });
  return first_reason;
}

void predict_groups(const GroupModel& model, const GroupedMoments& moments,
                    const double* parameters, const Rows& rows, const Code* codes, double* means) {
  require_features(model, rows);
  const Index d = rows.columns(), targets = moments.targets, step = 1 + (1 << 15) / (d + 1);
  const double flops = 16.0 * double(rows.rows()) * double((d + 4) * targets);
  parallel_for(ceil_divide(rows.rows(), step), flops, [&](Index task) {
    const Index first = task * step, count = std::min(step, rows.rows() - first);
    Matrix x(d, count);
    rows.copy(first, count, x.data(), d);
    if (!(x.squaredNorm() <= square(kLargestValue))) check_rows(rows, first, count);
    for (Index i = 0; i < count; ++i) {
      const Code g = codes[first + i];
      if (g < 0 || g >= moments.groups()) refuse("there is no group ", g);
      const double *origin = moments[g].origin(), *offset = moments[g].offset();
      for (Index t = 0; t < targets; ++t) {
        const double* const coef = parameters + (g * targets + t) * (d + 1);
        double mean = 0;
        // Predicting about the group's mean cancels no digits, even if a feature is far from zero.
        if (model.passes_through_mean) {
          for (Index j = 0; j < d; ++j)
            mean += coef[j] * ((x(j, i) - origin[model.columns[j]]) - offset[model.columns[j]]);
          mean += origin[moments.features + t];
        } else {
          mean = coef[d] + x.col(i).dot(Numbers(coef, d));
        }
        if (!std::isfinite(mean) && !std::isnan(coef[d]))
          refuse("a prediction overflows. Rescale the data");
        means[(first + i) * targets + t] = mean;
      }
    }
  });
}

GroupUncertainty predict_group_stds(const GroupModel& model, const GroupSources& sources,
                                    const Rows& rows, const Code* codes,
                                    const std::vector<Code>& groups, bool include_noise,
                                    double* stds) {
  require_features(model, rows);
  const Index d = rows.columns(), targets = sources.moments.targets;
  Indices starts(groups.size() + 2), order(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) ++starts.at(Index(codes[i]) + 2);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (Index i = 0; i < rows.rows(); ++i) order[starts[codes[i] + 1]++] = i;
  std::fill_n(stds, rows.rows() * targets, kNoFit);
  const auto forecast = [&](Index g, Index t, const Posterior& posterior) {
    const Index step = 64 + (1 << 16) / d;
    for (Index first = starts[g]; first < starts[g + 1]; first += step) {
      const Index count = std::min(step, starts[g + 1] - first);
      Matrix x(d, count);
      for (Index i = 0; i < count; ++i) rows.copy(order[first + i], 1, &x(0, i), d);
      const Rows group_rows = rows_of_columns(x);
      Vector found(count);
      posterior.predict(group_rows, {}, {found.data()}, include_noise);
      for (Index i = 0; i < count; ++i) stds[order[first + i] * targets + t] = found[i];
    }
  };
  return for_posteriors(
      model, sources, length(groups), double(rows.rows()) * square(double(d + 8)),
      [&](Index g) { return groups[g]; }, forecast);
}

GroupUncertainty group_deviations(const GroupModel& model, const GroupSources& sources,
                                  double* deviations, double* noise_variances) {
  const Index d = length(model.columns), targets = sources.moments.targets;
  const Index groups = sources.moments.groups();
  std::fill_n(deviations, groups * targets * (d + 1), kNoFit);
  std::fill_n(noise_variances, groups * targets, kNoFit);
  const auto measure = [&](Index g, Index t, const Posterior& posterior) {
    const Vector all = posterior.parameter_deviations();
    Eigen::Map<Vector> group_out(deviations + (g * targets + t) * (d + 1), d + 1);
    group_out.head(d) = all.tail(d);
    group_out[d] = posterior.has_intercept ? all[0] : 0;
    noise_variances[g * targets + t] = posterior.noise_variance();
  };
  return for_posteriors(model, sources, groups, 0, [](Index g) { return g; }, measure);
}

}  // namespace bayeslin
