#include "core/models/bayesian.hpp"

#include "bindings/common.hpp"

namespace bayeslin::bindings {

void bind_bayesian(py::module_& module) {
  py::class_<Prior>(module, "Prior", py::module_local())
      .def_static("from_diagonal", &Prior::from_diagonal)
      .def_static("from_matrix", &Prior::from_matrix, Unlocked())
      .def("at_noise", &Prior::at_noise);
  py::class_<Assumptions>(module, "Assumptions", py::module_local())
      .def(py::init<Prior, bool, std::optional<double>>())
      .def_readwrite("noise", &Assumptions::noise)
      .def_readwrite("intercept_prior", &Assumptions::intercept_prior)
      .def_readwrite("curves", &Assumptions::curves)
      .def_readwrite("by_feature", &Assumptions::by_feature)
      .def_static("behind", &Assumptions::behind);
  module.def("fit_bayesian", &fit_bayesian, Unlocked());
}

}  // namespace bayeslin::bindings
