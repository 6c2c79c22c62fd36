#include "core/ridge.hpp"

#include "common.hpp"

namespace bayeslin::bindings {

void bind_ridge(py::module_& module) {
  module.def(
      "fit_ridge",
      [](const Moments& moments, bool fit_intercept, const Vector& alphas) {
        RidgeFit fit = fit_ridge(moments, fit_intercept, alphas);
        return std::tuple(std::move(fit.coef), std::move(fit.intercept), fit.accuracy);
      },
      Unlocked());
  py::class_<RidgeScores>(module, "RidgeScores", py::module_local())
      .def_readonly("alphas", &RidgeScores::alphas)
      .def_readonly("mse", &RidgeScores::mse)
      .def_readonly("accuracy", &RidgeScores::accuracy)
      .def_readonly("can_go_lower", &RidgeScores::can_go_lower)
      .def_readonly("can_go_higher", &RidgeScores::can_go_higher);
  module.def(
      "score_ridge",
      [](const Moments& moments, bool fit_intercept, const Borrowed<Data>& data,
         const Vector& alphas) { return score_ridge(moments, fit_intercept, data.view, alphas); },
      Unlocked());
}

}  // namespace bayeslin::bindings
