#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/groups/fit.hpp"
#include "core/stream/stream_prior.hpp"

namespace bayeslin::bindings {
namespace {

using hierarchical::Reduced;

using SummaryPart = std::tuple<const hierarchical::Summary*, Codes, Indices>;

hierarchical::Summary merged_summaries(const std::vector<SummaryPart>& parts, Index groups,
                                       const Indices& varying) {
  const Released release;
  auto total = hierarchical::Summary::empty(length(std::get<2>(parts.at(0))) + 1, varying, groups);
  for (const auto& [part, places, sources] : parts) {
    for (const Index j : sources)
      if (j >= part->columns() - 1) refuse("a summary has no feature ", j);
    total.merge(*part, codes_for(places, part->groups()), sources);
  }
  return total;
}

// Each factor is its number of groups, its varying features, its group for each cell, and the
// blocks of its effects. If it stands in for a categorical, the weights of its levels follow.
using GivenFactor = std::tuple<Index, Indices, Codes, std::vector<Indices>, Vector>;

hierarchical::Fit fit_hierarchical(Reduced& reduced, const std::vector<GivenFactor>& given,
                                   const hierarchical::Options& options, const Priors& priors,
                                   Index most_steps) {
  const Released release;
  std::vector<hierarchical::Factor> factors;
  for (const auto& [groups, slopes, codes, blocks, weights] : given) {
    const Index cells = given.size() > 1 ? codes.size() : 0;
    factors.push_back({groups, slopes, {codes.data(), codes.data() + cells}, blocks});
    if (weights.size() == 0) continue;
    factors.back().limit_scale(
        level_penalty_range({weights.begin(), weights.end()}, reduced.weight, reduced.count()),
        reduced.weight / reduced.count());
  }
  return hierarchical::Fit::of(std::exchange(reduced, {}), std::move(factors), options, priors,
                               most_steps);
}

py::tuple predict_groups(const hierarchical::Fit& fit, const Borrowed<Rows>& x,
                         const std::vector<Codes>& groups, bool with_std, bool include_noise) {
  const Index count = x.view.rows();
  if (groups.size() != fit.factors.size()) refuse("each factor needs a column of groups");
  std::vector<const Code*> codes;
  for (const Codes& factor_codes : groups) codes.push_back(codes_for(factor_codes, count));
  Array means(count), stds(with_std ? count : 0), dofs(with_std ? count : 0);
  without_gil(
      [&, mean = means.mutable_data(), std = stds.mutable_data(), dof = dofs.mutable_data()] {
        fit.predict(x.view, codes, mean, with_std ? std : nullptr, dof, include_noise);
      });
  return py::make_tuple(means, stds, dofs);
}

// Returns the posterior of these groups' regression line, and the prior that a stream started from
// it would keep. Each stream sets its weak prior's share itself.
std::pair<Posterior, StreamPrior> line_of_groups(const hierarchical::Fit& fit,
                                                 const Indices& groups) {
  const Posterior line = fit.line(groups);
  return {line, StreamPrior::from(line.prior, kEpsilon)};
}

}  // namespace

void bind_hierarchical(py::module_& module) {
  using hierarchical::Fit, hierarchical::FittedFactor, hierarchical::Options, hierarchical::Summary;
  with_state(py::class_<Summary>(module, "GroupSummary", py::module_local()))
      .def(py::init(
          [](const Borrowed<Data>& data, const Codes& codes, Index groups, const Indices& varying) {
            const Code* const row_codes = codes_for(codes, data.view.rows());
            return without_gil(
                [&] { return hierarchical::summarise(data.view, row_codes, groups, varying); });
          }))
      .def_static("merged", &merged_summaries)
      .def_property_readonly("count",
                             [](const Summary& summary) {
                               return summary.scaling ? summary.scaling.count
                                                      : summary.table.row(0).sum();
                             })
      .def("weights", [](const Summary& summary) { return Vector(summary.table.row(0)); });

  // A fit moves the data out of these, so each serves only one fit.
  py::class_<Reduced>(module, "ReducedRows", py::module_local())
      .def(py::init([](const Summary& summary) {
        return without_gil([&] { return hierarchical::reduce(summary); });
      }))
      .def(py::init([](const GroupedMoments& moments, const Indices& varying) {
        return without_gil([&] { return hierarchical::reduce(moments, varying); });
      }))
      .def(py::init([](const std::vector<const Summary*>& levels, const CrossTable& table,
                       const Indices& order) {
        return without_gil([&] { return hierarchical::reduce(levels, table, order); });
      }))
      .def_property_readonly("count", &Reduced::count)
      .def_readonly("precise", &Reduced::precise);
  module.attr("most_exact_levels") = hierarchical::kMostExactLevels;

  py::class_<Options>(module, "HierarchicalOptions", py::module_local())
      .def(py::init<bool, bool, std::vector<std::string>, bool, bool, std::vector<Matrix>>());

  with_state(py::class_<Fit>(module, "HierarchicalFit", py::module_local()))
      .def(py::init(&fit_hierarchical))
      .def_readonly("weight", &Fit::weight)
      .def_readonly("is_scaled", &Fit::is_scaled)
      .def_readonly("spent", &Fit::spent)
      .def_property_readonly(
          "is_estimated",
          [](const Fit& fit) { return fit.crossing && fit.crossing->is_estimated(); })
      .def("population_posterior", &Fit::population_posterior, Unlocked())
      .def("of_family", &Fit::of_family, Unlocked())
      .def_readonly("centre", &Fit::centre)
      .def_readonly("spread", &Fit::spread)
      .def_readonly("y_centre", &Fit::y_centre)
      .def_readonly("y_spread", &Fit::y_spread)
      .def_readonly("noise", &Fit::noise)
      .def_readonly("criterion", &Fit::criterion)
      .def("contrast_dofs", &Fit::contrast_dofs, Unlocked())
      .def_readonly("accuracy", &Fit::accuracy)
      .def_readonly("remaining", &Fit::remaining)
      .def_readonly("rounding", &Fit::rounding)
      .def_readonly("evaluations", &Fit::evaluations)
      .def_readonly("undetermined", &Fit::undetermined)
      .def_property_readonly("noise_error", [](const Fit& fit) { return fit.accuracy.noise; })
      .def("factors",
           [](const Fit& fit) {
             py::list factors;
             for (const FittedFactor& fitted : fit.factors)
               factors.append(py::make_tuple(fitted.groups, fitted.varying, fitted.root));
             return factors;
           })
      .def("group_effects", &Fit::group_effects, Unlocked())
      .def("group_deviations", &Fit::group_deviations, Unlocked())
      .def("conditional",
           [](const Fit& fit, const Borrowed<Rows>& x, const std::vector<Codes>& groups) {
             Indices sizes;
             for (const FittedFactor& factor : fit.factors) sizes.push_back(factor.groups);
             const auto codes = checked_codes(groups, sizes, x.view.rows(), -1);
             return without_gil([&] { return fit.conditional(x.view, codes); });
           })
      .def("with_moved_effects", &Fit::with_moved_effects, Unlocked())
      .def_property_readonly("effect_squares",
                             [](const Fit& fit) { return fit.effects.squaredNorm(); })
      .def("line", &line_of_groups, Unlocked())
      .def("predict", &predict_groups);
}

}  // namespace bayeslin::bindings
