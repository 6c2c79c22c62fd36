#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/statistics/influence.hpp"
#include "core/statistics/residual_shape.hpp"
#include "core/statistics/sandwich.hpp"

namespace bayeslin::bindings {
namespace {

// A fit may have absorbed factors or groups, and the codes are then each row's levels.
Posterior sampled_errors(const Posterior& fit, const Absorbed* absorbed,
                         const hierarchical::Fit* mixed, const Borrowed<Data>& sample,
                         const CodeList& given, const Residuals& residuals, const Vector& variances,
                         double share) {
  Indices sizes = absorbed ? absorbed->table.sizes : Indices();
  for (Index f = 0; mixed && f < length(mixed->factors); ++f)
    sizes.push_back(mixed->factors[f].groups);
  const Data& data = sample.view;
  const FactorCodes codes = checked_codes(given, sizes, data.rows(), 0);
  const Released release;
  return with_sampled_errors(fit,
                             mixed      ? influence(fit, *mixed, data.x, codes)
                             : absorbed ? influence(fit, *absorbed, data, codes)
                                        : influence(fit, data.x),
                             residuals, variances, share);
}

}  // namespace

void bind_glm(py::module_& module);

void bind_residuals(py::module_& module) {
  using X = const Borrowed<Rows>&;
  py::class_<Residuals>(module, "Residuals", py::module_local())
      .def(py::init([](const Borrowed<Data>& sample, const Vector& means, const Vector& deviations,
                       double noise_variance) {
        return Residuals::of(sample.view, means, deviations, noise_variance);
      }))
      .def("leave_out_of_levels", &Residuals::leave_out_of_levels)
      .def("remove_trend", &Residuals::remove_trend)
      .def(
          "depart",
          [](const Residuals& residuals, X x, const Vector& line, double spare_share) {
            return residuals.depart(x.view, line, spare_share);
          },
          Unlocked());
  with_state(py::class_<ResidualShape>(module, "ResidualShape", py::module_local()))
      .def(py::init([](X x, const Residuals& residuals) {
        return without_gil([&] { return ResidualShape::of(x.view, residuals); });
      }))
      .def_property_readonly("features", &ResidualShape::features)
      .def(
          "variances",
          [](const ResidualShape& shape, X x, const Residuals& residuals) {
            return shape.variances(x.view, residuals.means);
          },
          Unlocked())
      .def("ends", &ResidualShape::ends, Unlocked())
      .def(
          "stds",
          [](const ResidualShape& shape, X x, Vector means, Vector noise, Vector stds) {
            return shape.stds(x.view, {std::move(means), std::move(noise), std::move(stds)});
          },
          Unlocked())
      .def(
          "forecasts",
          [](const ResidualShape& shape, X x, Vector means, Vector noise, Vector stds,
             const Vector& half_widths, double quantile, const Matrix& ends) {
            return shape.forecasts(x.view, {std::move(means), std::move(noise), std::move(stds)},
                                   half_widths, quantile, ends);
          },
          Unlocked());
  bind_glm(module);
  module.def("with_sampled_errors", &sampled_errors);
  module.def("without_sandwich", [](Posterior fit) {
    fit.sandwich = {};
    return fit;
  });
}

}  // namespace bayeslin::bindings
