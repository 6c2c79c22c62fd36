#include "core/models/scores.hpp"

#include "bindings/common.hpp"

namespace bayeslin::bindings {

void bind_scores(py::module_& module) {
  module.def(
      "r_squared", [](const Borrowed<Data>& data) { return r_squared(data.view); }, Unlocked());
  py::class_<BiasVariance>(module, "BiasVariance", py::module_local())
      .def(py::init<Vector, double>())
      .def("add", &BiasVariance::add)
      .def("bias2", &BiasVariance::bias2)
      .def("variance", &BiasVariance::variance)
      .def("expected_loss", &BiasVariance::expected_loss);
}

}  // namespace bayeslin::bindings
