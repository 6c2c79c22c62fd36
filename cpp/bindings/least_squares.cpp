#include "core/models/least_squares.hpp"

#include "bindings/common.hpp"

namespace bayeslin::bindings {
namespace {

struct FitSums {
  LeastSquaresFit::Sums of_targets;
};

FitSums added(FitSums total, const FitSums& other) {
  for (size_t t = 0; t < total.of_targets.size(); ++t)
    total.of_targets[t] += other.of_targets.at(t);
  return total;
}

}  // namespace

void bind_least_squares(py::module_& module) {
  using Fit =
      LeastSquaresFit;  // it never outlives the Python call that made it, so it needs no lock
  py::class_<FitSums>(module, "ResidualSums", py::module_local()).def("__add__", &added);
  py::class_<Fit>(module, "LeastSquaresFit", py::module_local())
      .def(py::init([](const Moments& moments, bool fit_intercept) {
        return without_gil([&] { return Fit(moments, fit_intercept); });
      }))
      .def_property_readonly("wants_precise", &Fit::wants_precise)
      .def_property_readonly("wants_pass", &Fit::wants_pass)
      .def(
          "sums",
          [](const Fit& fit, const Borrowed<Data>& data) { return FitSums{fit.sums(data.view)}; },
          Unlocked())
      .def(
          "correct", [](Fit& fit, const FitSums& total) { fit.correct(total.of_targets); },
          Unlocked())
      .def("posteriors", &Fit::posteriors, Unlocked());
  module.def("log_likelihood", &log_likelihood);
  py::class_<Goodness>(module, "Goodness", py::module_local())
      .def_readonly("r_squared", &Goodness::r_squared)
      .def_readonly("adjusted_r_squared", &Goodness::adjusted_r_squared)
      .def_readonly("aic", &Goodness::aic)
      .def_readonly("bic", &Goodness::bic)
      .def_readonly("f_statistic", &Goodness::f_statistic)
      .def_readonly("f_dof", &Goodness::f_dof);
  module.def("goodness_of_fit", &goodness_of_fit, Unlocked());
}

}  // namespace bayeslin::bindings
