#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/fit/dense.hpp"
#include "core/fit/level_coefficients.hpp"
#include "core/models/least_squares.hpp"

namespace bayeslin::bindings {
namespace {

using Fits = std::vector<const Posterior*>;

FactorCodes level_codes(const Absorbed& absorbed, const CodeList& given, Index rows) {
  return checked_codes(given, absorbed.table.sizes, rows, -1);
}

void require_fit(const Absorbed& absorbed, const Posterior& fit, Index target) {
  if (fit.features() != absorbed.features || target < 0 || target >= absorbed.targets)
    refuse("the fit does not match the absorbed effects");
}

py::tuple absorbed_forecast(const Absorbed& absorbed, const Fits& fits, const Borrowed<Rows>& x,
                            const CodeList& given, bool with_stds, bool include_noise,
                            bool as_leverage) {
  const Index rows = x.view.rows();
  const FactorCodes codes = level_codes(absorbed, given, rows);
  Array means({rows, absorbed.targets}), stds({with_stds ? rows : 0, absorbed.targets});
  double *const first = means.mutable_data(), *const second = stds.mutable_data();
  without_gil([&] {
    absorbed.predict(x.view, codes, fits, first, with_stds ? second : nullptr, include_noise,
                     with_stds && as_leverage);
  });
  return py::make_tuple(means, stds);
}

// Each part is as a PlacedTable.
CrossTable merged_tables(
    const Indices& sizes,
    const std::vector<std::tuple<const CrossTable*, Indices, CodeList>>& given) {
  std::vector<PlacedTable> parts;
  for (const auto& [table, factors, levels] : given) {
    if (table->factors() != length(sizes) || factors.size() != sizes.size())
      refuse("the tables have different factors");
    PlacedTable& part = parts.emplace_back(PlacedTable{table, factors, {}});
    for (Index f = 0; f < length(sizes); ++f)
      part.levels.push_back(
          checked_codes({levels.at(f)}, {sizes[f]}, table->sizes.at(factors[f]), 0)[0]);
  }
  const Released release;
  return merge_cells(sizes, parts);
}

}  // namespace

void bind_absorbed(py::module_& module) {
  with_state(py::class_<CrossTable>(module, "CrossTable", py::module_local()))
      .def(py::init([](const Indices& sizes, const Borrowed<Data>& data, const CodeList& given) {
        if (sizes.size() < 2) refuse("a table needs two factors or more");
        const FactorCodes codes = checked_codes(given, sizes, data.view.rows(), -1);
        return without_gil([&] { return count_cells(sizes, data.view, codes); });
      }))
      .def("__len__", [](const CrossTable& table) { return table.weights.size(); })
      .def_static("merged", &merged_tables);

  with_state(py::class_<Absorbed>(module, "Absorbed", py::module_local()))
      // The table is large, so it is taken over, and the one that was given is left with no cells.
      .def(py::init([](const std::vector<const GroupedMoments*>& levels, CrossTable* given) {
        CrossTable table{{levels.at(0)->groups()}, {}, {}, {}};
        if (given) std::swap(table, *given);
        const Released release;
        return Absorbed::of(std::move(table), levels);
      }))
      .def_readonly("features", &Absorbed::features)
      .def_readonly("targets", &Absorbed::targets)
      .def_readonly("rank", &Absorbed::rank)
      .def_readonly("has_converged", &Absorbed::has_converged)
      .def_readonly("is_rank_exact", &Absorbed::is_rank_exact)
      .def_property_readonly("estimates_covariance", &Absorbed::estimates_covariance)
      .def_property_readonly("sizes", [](const Absorbed& absorbed) { return absorbed.table.sizes; })
      .def("within_moments",
           [](const Absorbed& absorbed, const Borrowed<Data>& data, const CodeList& given,
              bool precise) {
             const FactorCodes codes = level_codes(absorbed, given, data.view.rows());
             return without_gil([&] { return absorbed.within_moments(data.view, codes, precise); });
           })
      .def("weighted_levels", &Absorbed::weighted_levels, Unlocked())
      .def("profile", &Absorbed::profile)
      .def("wants_refining", &Absorbed::wants_refining)
      .def("within_levels",
           [](const Absorbed& absorbed, const Borrowed<Data>& data, const CodeList& given) {
             const FactorCodes codes = level_codes(absorbed, given, data.view.rows());
             return without_gil([&] { return absorbed.within_levels(data.view, codes); });
           })
      .def("refined", &Absorbed::refined, Unlocked())
      .def("absorbed_features", &Absorbed::absorbed_features)
      .def("fit", &fit_within, Unlocked())
      .def("effects",
           [](const Absorbed& absorbed, const Posterior& fit, Index target) {
             require_fit(absorbed, fit, target);
             return absorbed.effects(fit, target);
           })
      .def("intercept",
           [](const Absorbed& absorbed, const Posterior& fit, Index target) {
             require_fit(absorbed, fit, target);
             return absorbed.intercept(fit, target);
           })
      .def("goodness", &goodness_within)
      .def("forecast", &absorbed_forecast);
  py::class_<LevelCoefficients>(module, "LevelCoefficients", py::module_local())
      .def(py::init([](const Absorbed& absorbed, const Posterior& fit, Index target) {
             require_fit(absorbed, fit, target);
             return LevelCoefficients(absorbed, fit, target);
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def(py::init<const hierarchical::Fit&, const Posterior&>(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def("mean", &LevelCoefficients::mean)
      .def(
          "deviations",
          [](const LevelCoefficients& levels, const Borrowed<Rows>& weights, Index most_linked) {
            if (!weights.view.sparse()) refuse("the weights must be sparse");
            return levels.deviations(*weights.view.sparse(), most_linked);
          },
          Unlocked());
  module.def("wants_precise_errors", &wants_precise_errors);
}

}  // namespace bayeslin::bindings
