#include "core/data/weights.hpp"

#include "bindings/codes.hpp"
#include "core/groups/summary.hpp"
#include "core/moments/reweighted.hpp"

namespace bayeslin::bindings {

void bind_weights(py::module_& module) {
  module.def(
      "weight_totals",
      [](const Borrowed<Rows>& weights) {
        const WeightTotals totals = weight_totals(weights.view);
        return std::tuple(totals.rows, totals.total, totals.norm, totals.is_whole);
      },
      Unlocked());
  module.def("weight_totals_by_group",
             [](const Borrowed<Rows>& weights, const Codes& codes, Index groups) {
               const Code* const places = codes_for(codes, weights.view.rows());
               const Released release;
               return weight_totals_by_group(weights.view, places, groups);
             });
  module.def("counted_once", [](const Borrowed<Data>& data) {
    return Borrowed<Data>{without_gil([&] { return counted_once(data.view); }), data.owner};
  });
  module.def("reweighted_moments", py::overload_cast<Moments, double>(&reweighted), Unlocked());
  module.def("reweighted_groups", py::overload_cast<GroupedMoments, const Vector&>(&reweighted),
             Unlocked());
  module.def(
      "reweighted_summary",
      [](hierarchical::Summary summary, double factor) {
        summary.scatter *= factor;
        summary.table.row(0) *= factor;
        summary.table.bottomRows(length(summary.varying) * summary.columns()) *= factor;
        summary.scaling = {factor * summary.scaling.count, factor * summary.scaling.log_scales};
        return summary;
      },
      Unlocked());
}

}  // namespace bayeslin::bindings
