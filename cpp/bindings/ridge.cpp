#include "core/models/ridge/ridge.hpp"

#include "bindings/common.hpp"
#include "core/models/ridge/iterative.hpp"
#include "core/models/ridge/leave_one_out.hpp"

namespace bayeslin::bindings {
namespace {

auto unpacked(RidgeFit fit) {
  return std::tuple(std::move(fit.coef), std::move(fit.intercept), fit.accuracy);
}

}  // namespace

void bind_ridge(py::module_& module) {
  module.def(
      "fit_ridge",
      [](const Moments& moments, bool fit_intercept, const Vector& alphas) {
        return unpacked(fit_ridge(moments, fit_intercept, alphas));
      },
      Unlocked());
  module.def(
      "iterate_ridge",
      [](const Borrowed<Data>& data, bool fit_intercept, const Vector& alphas,
         bool affords_moments) {
        auto found = iterate_ridge(data.view, fit_intercept, alphas, affords_moments);
        if (!found) return std::optional<std::tuple<Matrix, Vector, Profile>>();
        return std::optional(std::tuple(found->first.coef, found->first.intercept, found->second));
      },
      Unlocked());
  py::class_<LeaveOneOut>(module, "LeaveOneOut", py::module_local())
      .def(py::init([](const Moments& moments, bool fit_intercept, const Vector& alphas,
                       const std::vector<std::pair<Index, Index>>& categoricals) {
        std::vector<LevelRange> ranges;
        for (const auto& [first, count] : categoricals) ranges.push_back({first, count});
        return without_gil([&] { return LeaveOneOut(moments, fit_intercept, alphas, ranges); });
      }))
      .def(
          "fit",
          [](const LeaveOneOut& scores, const Vector& alphas) {
            return unpacked(scores.fit(alphas));
          },
          Unlocked())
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
