#include "bindings/common.hpp"
#include "core/data/expansion.hpp"
#include "core/data/histogram.hpp"
#include "core/statistics/lack_of_fit.hpp"

namespace bayeslin::bindings {
namespace {

// The knots, the period, the functions' values at the knots, and whether to take their derivatives.
using SplineArguments = std::tuple<Vector, double, Matrix, bool>;

Expansion make_expansion(Index levels, bool is_scaled, const std::vector<SplineArguments>& splines,
                         std::vector<std::pair<Index, Index>> pairs) {
  Expansion expansion{levels, is_scaled, {}, std::move(pairs)};
  for (const auto& [knots, period, values, is_derivative] : splines) {
    const Spline spline(knots, period, values);
    expansion.splines.push_back(is_derivative ? spline.derivative() : spline);
  }
  const auto is_pair = [&](const std::pair<Index, Index>& pair) {
    return splines.size() == 2 && pair.first >= 0 && pair.first < expansion.splines[0].width() &&
           pair.second >= 0 && pair.second < expansion.splines[1].width();
  };
  if (splines.size() > 2 || expansion.width() > Expansion::kMostWidth ||
      !std::all_of(expansion.pairs.begin(), expansion.pairs.end(), is_pair)) {
    refuse("the functions of a surface do not match its splines");
  }
  return expansion;
}

}  // namespace

void bind_splines(py::module_& module) {
  py::class_<Expansion>(module, "Expansion", py::module_local()).def(py::init(&make_expansion));
  module.attr("most_functions") = Expansion::kMostWidth;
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
