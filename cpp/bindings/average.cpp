#include "core/models/average/average.hpp"

#include "bindings/common.hpp"

namespace bayeslin::bindings {

void bind_average(py::module_& module) {
  module.def(
      "average_models",
      [](const Moments& moments, bool fit_intercept, const Indices& widths,
         const std::vector<Indices>& parents, std::optional<double> g, double prior_inclusion,
         std::optional<bool> enumerates, Index sweeps, std::uint64_t seed) {
        return average_models(moments, {fit_intercept, widths, parents, g, prior_inclusion,
                                        enumerates, sweeps, seed});
      },
      Unlocked());
  py::class_<ModelAverage>(module, "ModelAverage", py::module_local())
      .def_readonly("posterior", &ModelAverage::posterior)
      .def_readonly("inclusion", &ModelAverage::inclusion)
      .def_readonly("best", &ModelAverage::best)
      .def_readonly("best_probability", &ModelAverage::best_probability)
      .def_readonly("sampling_error", &ModelAverage::sampling_error)
      .def_readonly("is_exact", &ModelAverage::is_exact);
}

}  // namespace bayeslin::bindings
