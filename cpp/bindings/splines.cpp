#include "bindings/common.hpp"
#include "core/data/expansion.hpp"
#include "core/data/histogram.hpp"
#include "core/statistics/lack_of_fit.hpp"

namespace bayeslin::bindings {

void bind_splines(py::module_& module) {
  py::class_<Expansion>(module, "Expansion", py::module_local())
      .def(py::init([](Index levels) { return Expansion{levels, std::nullopt}; }))
      .def(py::init([](Index levels, const Vector& knots, double period, const Matrix& values) {
        return Expansion{levels, Spline(knots, period, values)};
      }));
  module.attr("most_knots") = Spline::kMostKnots;
  module.def("spline_bends", &Spline::bends, Unlocked());
  module.def(
      "histogram",
      [](const VectorView& values, const VectorView& weights, int shift) {
        Histogram found = Histogram::of(values, weights, shift);
        return std::tuple(found.shift, std::move(found.least), std::move(found.weights));
      },
      Unlocked());
  module.def(
      "knot_multiple",
      [](const VectorView& x, const VectorView& residuals, const VectorView& weights,
         const VectorView& levels, const Vector& knots, double period, double least_variance) {
        return knot_multiple({x, residuals, weights, levels}, knots, period, least_variance);
      },
      Unlocked());
  module.def("histogram_knots",
             [](int shift, Vector least, Vector weights, double largest, Index k) {
               return Histogram{shift, std::move(least), std::move(weights)}.knots(k, largest);
             });
}

}  // namespace bayeslin::bindings
