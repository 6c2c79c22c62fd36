#include "bindings/common.hpp"
#include "core/models/lms/shortfall.hpp"

namespace bayeslin::bindings {

void bind_lms(py::module_& module) {
  module.attr("lms_sample") = kLmsSample;
  py::class_<LmsOptions>(module, "LmsOptions", py::module_local())
      .def(py::init<std::optional<double>, Index, Index, bool, bool>());
  py::class_<Lms>(module, "Lms", py::module_local())
      .def(py::init<Matrix, Vector, Vector, double>())
      .def_readonly("largest_target", &Lms::largest_target)
      .def_readonly("largest_energy", &Lms::largest_energy)
      .def_readonly("coef", &Lms::coef)
      .def_readonly("intercept", &Lms::intercept)
      .def(
          "shortfall",
          [](const Lms& state, const Borrowed<Data>& data, Index all_rows,
             const LmsOptions& options) {
            return find_shortfall(state, data.view, all_rows, options);
          },
          Unlocked())
      .def_property_readonly("default_rate", &Lms::default_rate)
      .def(
          "trained",
          [](const Lms& state, const Borrowed<Data>& data, const LmsOptions& options) {
            return train_lms(state, data.view, options);
          },
          Unlocked());
}

}  // namespace bayeslin::bindings
