#include "bindings/codes.hpp"
#include "core/statistics/lone.hpp"
#include "core/statistics/sandwich.hpp"

namespace bayeslin::bindings {
namespace {

using ScoredParts = std::vector<const Posterior*>;
using Places = Eigen::Matrix<Index, Eigen::Dynamic, 1>;

FactorCodes absorbed_codes(const Absorbed* absorbed, const CodeList& given, Index rows) {
  return checked_codes(given, absorbed ? absorbed->table.sizes : Indices(), rows, -1);
}

std::vector<Matrix> products_of_scores(const ScoredParts& fits, const Absorbed* absorbed, int kind,
                                       const Borrowed<Data>& data, const CodeList& levels) {
  const FactorCodes codes = absorbed_codes(absorbed, levels, data.view.rows());
  const Released release;
  return score_products({fits, absorbed}, Robust(kind), data.view, codes);
}

std::vector<Matrix> scores_of_clusters(const ScoredParts& fits, const Absorbed* absorbed,
                                       const Borrowed<Data>& data, const CodeList& levels,
                                       const CodeList& clusters, const Indices& counts) {
  const FactorCodes codes = absorbed_codes(absorbed, levels, data.view.rows());
  const FactorCodes of_clusters = checked_codes(clusters, counts, data.view.rows(), 0);
  const Released release;
  return cluster_scores({fits, absorbed}, data.view, codes, of_clusters, counts);
}

Matrix products_for_lone(const Posterior& fit, const Absorbed* absorbed, const Borrowed<Data>& data,
                         const CodeList& levels, const CodeList& clusters) {
  const FactorCodes codes = absorbed_codes(absorbed, levels, data.view.rows());
  FactorCodes of_clusters;
  for (const Codes& way : clusters) of_clusters.push_back(codes_for(way, data.view.rows()));
  const Released release;
  return lone_products(fit, absorbed, data.view, codes, of_clusters);
}

py::object level_nesting(const Codes& levels, const Codes& clusters, const Borrowed<Data>* data) {
  const Index rows = data ? data->view.rows() : levels.size();
  const Code *const inner = codes_for(levels, rows), *const outer = codes_for(clusters, rows);
  const auto nesting = without_gil([&] {
    const bool has_weights = data && data->view.weight;
    return nesting_of(inner, outer, rows, has_weights ? data->view.frequencies() : Vector());
  });
  if (!nesting) return py::none();
  const Index count = length(nesting->first);
  return py::make_tuple(Codes(count, nesting->first.data()), Codes(count, nesting->second.data()));
}

// It never outlives the Python call that made it, so it needs no lock.
struct BoundWindows {
  const Absorbed* absorbed;
  WindowProducts products;
};

}  // namespace

void bind_robust(py::module_& module) {
  module.def("may_rest_on_one_cluster", &may_rest_on_one_cluster, Unlocked());
  module.def("lone_products", &products_for_lone);
  module.def("with_unknown_errors", &with_unknown_errors, Unlocked());
  module.def("score_products", &products_of_scores);
  module.def("with_design_effect", &with_design_effect, Unlocked());
  module.def("cluster_scores", &scores_of_clusters);
  module.def("nesting", &level_nesting, py::arg(), py::arg(), py::arg() = nullptr);
  py::class_<BoundWindows>(module, "WindowProducts", py::module_local())
      .def(py::init([](const ScoredParts& fits, const Absorbed* absorbed) {
             return BoundWindows{absorbed, WindowProducts({fits, absorbed})};
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("start", [](BoundWindows& windows, Index lags) { windows.products.start(lags); })
      .def("add",
           [](BoundWindows& windows, const Borrowed<Data>& data, const CodeList& levels) {
             const FactorCodes codes = absorbed_codes(windows.absorbed, levels, data.view.rows());
             without_gil([&] { windows.products.add(data.view, codes); });
           })
      .def("hold",
           [](BoundWindows& windows, const Borrowed<Data>& data, const CodeList& levels) {
             const FactorCodes codes = absorbed_codes(windows.absorbed, levels, data.view.rows());
             without_gil([&] { windows.products.hold(data.view, codes); });
           })
      .def(
          "add_held",
          [](BoundWindows& windows, const Places& order, const Places& steps, bool has_copies) {
            windows.products.add_held({order.begin(), order.end()}, {steps.begin(), steps.end()},
                                      has_copies);
          },
          Unlocked())
      .def("finish", [](BoundWindows& windows) { return windows.products.finish(); }, Unlocked());
  module.def(
      "with_row_errors",
      [](const ScoredParts& fits, const Absorbed* absorbed, int kind,
         const std::vector<Matrix>& products) {
        return with_row_errors({fits, absorbed}, Robust(kind), products).fits;
      },
      Unlocked());
  module.def(
      "with_cluster_errors", [](const ScoredParts& fits, const Absorbed* absorbed,
                                const std::vector<py::array_t<double, py::array::f_style>>& tables,
                                const Indices& crossing) {
        std::vector<MatrixView> sums;
        sums.reserve(tables.size());
        for (const auto& table : tables)
          sums.emplace_back(Eigen::Map<const Matrix>(table.data(), table.shape(0), table.shape(1)));
        const Released release;
        RobustFits robust = with_cluster_errors({fits, absorbed}, sums, crossing);
        return std::tuple(std::move(robust.fits), robust.clusters, robust.was_indefinite);
      });
}

}  // namespace bayeslin::bindings
