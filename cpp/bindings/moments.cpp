#include "bindings/state.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin::bindings {

void bind_moments(py::module_& module) {
  with_state(py::class_<Moments>(module, "Moments", py::module_local()))
      .def_readonly("features", &Moments::features)
      .def_readonly("targets", &Moments::targets)
      .def_readonly("rows", &Moments::rows)
      .def_readonly("weight", &Moments::weight)
      .def_readonly("precise", &Moments::precise)
      .def_readonly("targets_apart", &Moments::targets_apart)
      .def("mean", [](const Moments& moments) { return moments.mean.origin; })
      .def("scatter", &Moments::scatter, Unlocked())
      .def("with_features", &Moments::with_features, Unlocked())
      .def("merged", &Moments::merged, Unlocked());
  module.def(
      "accumulate",
      [](const Borrowed<Data>& data, bool precise, bool targets_apart) {
        return accumulate(data.view, precise, targets_apart);
      },
      py::arg("data"), py::arg("precise"), py::arg("targets_apart") = false, Unlocked());
}

}  // namespace bayeslin::bindings
