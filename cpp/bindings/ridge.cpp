#include "core/models/ridge/ridge.hpp"

#include "bindings/common.hpp"
#include "core/models/ridge/leave_one_out.hpp"

namespace bayeslin::bindings {

void bind_ridge(py::module_& module) {
  module.def(
      "fit_ridge",
      [](const Moments& moments, bool fit_intercept, const Vector& alphas) {
        RidgeFit fit = fit_ridge(moments, fit_intercept, alphas);
        return std::tuple(std::move(fit.coef), std::move(fit.intercept), fit.accuracy);
      },
      Unlocked());
  py::class_<LeaveOneOut>(module, "LeaveOneOut", py::module_local())
      .def(py::init([](const Moments& moments, bool fit_intercept, const Vector& alphas) {
        return without_gil([&] { return LeaveOneOut(moments, fit_intercept, alphas); });
      }))
      .def_readonly("alphas", &LeaveOneOut::alphas)
      .def_readonly("accuracy", &LeaveOneOut::accuracy)
      .def_readonly("can_go_lower", &LeaveOneOut::can_go_lower)
      .def_readonly("can_go_higher", &LeaveOneOut::can_go_higher)
      .def(
          "squared_errors",
          [](const LeaveOneOut& scores, const Borrowed<Data>& data) {
            return scores.squared_errors(data.view);
          },
          Unlocked())
      .def("mean_errors", &LeaveOneOut::mean_errors);
}

}  // namespace bayeslin::bindings
