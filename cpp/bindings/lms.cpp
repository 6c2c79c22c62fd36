#include "bindings/common.hpp"
#include "core/models/lms/shortfall.hpp"

namespace bayeslin::bindings {

void bind_lms(py::module_& module) {
  module.attr("lms_sample") = kLmsSample;
  py::class_<LmsOptions>(module, "LmsOptions", py::module_local())
      .def(py::init<std::optional<double>, Index, Index, bool, bool>());
  py::class_<LmsScales>(module, "LmsScales", py::module_local())
      .def(py::init([](Matrix table) {
        require_intact(table.rows() == 3 && table.cols() > 1 && table.allFinite(), "the scales");
        return LmsScales{std::move(table)};
      }))
      .def_static(
          "of_rows", [](const Borrowed<Data>& data) { return LmsScales::of(data.view); },
          Unlocked())
      .def_readonly("table", &LmsScales::table)
      .def("target_means",
           [](const LmsScales& scales, Index count) {
             require_intact(count >= 0 && count < scales.table.cols(), "the scales");
             Vector means(count);
             for (Index t = 0; t < count; ++t)
               means[t] = scales.mean(scales.table.cols() - 1 - count + t);
             return means;
           })
      .def("__add__", [](LmsScales total, const LmsScales& other) { return total += other; });
  py::class_<Lms>(module, "Lms", py::module_local())
      .def(py::init<Matrix, Vector, Vector, double>())
      .def_readonly("largest_target", &Lms::largest_target)
      .def_readonly("largest_energy", &Lms::largest_energy)
      .def_readonly("coef", &Lms::coef)
      .def_readonly("intercept", &Lms::intercept)
      .def(
          "shortfall",
          [](const Lms& state, const Borrowed<Data>& data, Index all_rows,
             const LmsOptions& options, const LmsScales& scales) {
            return find_shortfall(state, data.view, all_rows, options,
                                  scales.standardiser(state.coef.rows(), options.fit_intercept));
          },
          Unlocked())
      .def_property_readonly("default_rate", &Lms::default_rate)
      .def(
          "trained",
          [](const Lms& state, const Borrowed<Data>& data, const LmsOptions& options,
             const LmsScales* scales) {
            if (!scales) return train_lms(state, data.view, options);
            return train_lms(state, data.view, options,
                             scales->standardiser(state.coef.rows(), options.fit_intercept));
          },
          Unlocked());
}

}  // namespace bayeslin::bindings
