#include "core/models/lasso/lasso.hpp"

#include "bindings/common.hpp"
#include "core/models/lasso/held_out.hpp"

namespace bayeslin::bindings {
namespace {

// A problem never outlives the Python call that made it, so it needs no lock.
using Problem = LassoProblem;

struct Path {
  LassoPath fits;
};

// Writes the coefficients into the zeroed rows of `coef`, and returns intercepts, gaps and rounds.
py::tuple unpack(const Path& path, Array coef) {
  auto entries = coef.mutable_unchecked<2>();
  const Index count = length(path.fits);
  if (entries.shape(0) != count) refuse("coef does not match the path");
  Vector intercepts(count), gaps(count);
  Indices rounds;
  for (Index a = 0; a < count; ++a) {
    const LassoFit& fit = path.fits[a];
    if (!fit.features.empty() && fit.features.back() >= entries.shape(1))
      refuse("coef does not match the path");
    for (Index k = 0; k < fit.coef.size(); ++k) entries(a, fit.features[k]) = fit.coef[k];
    intercepts[a] = fit.intercept;
    gaps[a] = fit.gap;
    rounds.push_back(fit.rounds);
  }
  return py::make_tuple(intercepts, gaps, rounds);
}

}  // namespace

void bind_lasso(py::module_& module) {
  py::class_<LassoOptions>(module, "LassoOptions", py::module_local())
      .def(py::init<double, bool, bool, Vector, Indices, double, Index>())
      .def_readonly("tolerance", &LassoOptions::tolerance)
      .def_readonly("max_rounds", &LassoOptions::max_rounds)
      .def("with_deviations", [](LassoOptions options, Vector deviations) {
        options.deviations = std::move(deviations);
        return options;
      });

  py::class_<Path>(module, "LassoPath", py::module_local())
      .def("unpack", &unpack, py::arg("coef").noconvert())
      .def("worst_gap",
           [](const Path& path) {
             double worst = 0;
             for (const LassoFit& fit : path.fits) worst = std::max(worst, fit.gap);
             return worst;
           })
      .def(
          "errors_on_moments",
          [](const Path& path, Index target, const Moments& moments) {
            return held_out_errors(path.fits, target, moments);
          },
          Unlocked())
      .def(
          "errors_on_rows",
          [](const Path& path, Index target, const Borrowed<Data>& data) {
            return held_out_errors(path.fits, target, data.view);
          },
          Unlocked());

  py::class_<Problem>(module, "LassoProblem", py::module_local())
      .def_static(
          "from_moments",
          [](const Moments& moments, bool fit_intercept) {
            return Problem(moments, fit_intercept);
          },
          Unlocked())
      .def_static(
          "from_rows",
          [](const Borrowed<Data>& data, bool fit_intercept) {
            return without_gil([&] { return Problem(data.view, fit_intercept); });
          },
          py::keep_alive<0, 1>())
      .def("profile", &Problem::profile, Unlocked())
      .def("largest_alpha", &Problem::largest_alpha, Unlocked())
      .def("grid", &Problem::grid, Unlocked())
      .def(
          "path",
          [](Problem& problem, Index target, const Vector& alphas, const LassoOptions& options,
             const Vector& start) { return Path{problem.path(target, alphas, options, start)}; },
          Unlocked());
}

}  // namespace bayeslin::bindings
