#include "core/models/diagnosis.hpp"

#include "bindings/common.hpp"

namespace bayeslin::bindings {

void bind_diagnosis(py::module_& module) {
  py::class_<Along>(module, "Along", py::module_local())
      .def_readonly("column", &Along::column)
      .def_readonly("ranges", &Along::ranges)
      .def_readonly("bend_chi_square", &Along::bend_chi_square)
      .def_readonly("bend", &Along::bend)
      .def_readonly("spread_f", &Along::spread_f)
      .def_readonly("spread_ratio", &Along::spread_ratio)
      .def_readonly("kurtosis", &Along::kurtosis);
  module.def(
      "find_patterns",
      [](const Borrowed<Data>& sample) {
        const auto [rows, along, pair] = find_patterns(sample.view);
        return std::tuple(
            rows, along, std::tuple(pair.first, pair.second, pair.pairs, pair.z, pair.correlation));
      },
      Unlocked());
  py::class_<Dependence>(module, "Dependence", py::module_local())
      .def_readonly("kurtosis", &Dependence::kurtosis)
      .def_readonly("lag_correlation", &Dependence::lag_correlation)
      .def_readonly("lag_z", &Dependence::lag_z)
      .def_readonly("lag_within", &Dependence::lag_within)
      .def_readonly("lag_within_z", &Dependence::lag_within_z)
      .def_readonly("group_correlation", &Dependence::group_correlation)
      .def_readonly("group_f", &Dependence::group_f)
      .def_readonly("groups", &Dependence::groups);
  using Codes = py::array_t<std::int32_t, py::array::c_style>;
  module.def("find_dependence",
             [](const Vector& residuals, const std::optional<Codes>& codes, Index groups) {
               if (codes && codes->size() != residuals.size()) refuse("each row needs a group");
               return without_gil([&] {
                 return find_dependence(residuals, codes ? codes->data() : nullptr, groups);
               });
             });
  module.def(
      "find_influence", [](const Borrowed<Data>& data) { return find_influence(data.view); },
      Unlocked());
}

}  // namespace bayeslin::bindings
