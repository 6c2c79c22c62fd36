#include "core/posterior/posterior.hpp"

#include "bindings/state.hpp"
#include "core/posterior/left_out_rows.hpp"

namespace bayeslin::bindings {
namespace {

using Posteriors = std::vector<const Posterior*>;

// Calls fill(posterior, t, output) for each target's column of a new (rows, targets) array.
template <class Fill>
Array for_each_target(const Posteriors& posteriors, Index rows, Fill fill) {
  Array out({rows, length(posteriors)});
  without_gil([&, data = out.mutable_data()] {
    for (Index t = 0; t < length(posteriors); ++t)
      fill(*posteriors[t], t, Output{data + t, length(posteriors)});
  });
  return out;
}

Array means(const Posteriors& posteriors, const Borrowed<Rows>& x) {
  Array out({x.view.rows(), length(posteriors)});
  without_gil([&, data = out.mutable_data()] {
    predict(x.view, joint_mean_function(posteriors), {data, length(posteriors)});
  });
  return out;
}

py::tuple means_and_stds(const Posteriors& posteriors, const Borrowed<Rows>& x,
                         bool include_noise) {
  Array stds({x.view.rows(), length(posteriors)});
  const auto fill = [&, to = stds.mutable_data()](const Posterior& posterior, Index t, Output out) {
    posterior.predict(x.view, out, {to + t, out.stride}, include_noise);
  };
  return py::make_tuple(for_each_target(posteriors, x.view.rows(), fill), stds);
}

}  // namespace

void bind_posterior(py::module_& module) {
  py::class_<Accuracy>(module, "Accuracy", py::module_local())
      .def_property_readonly("wants_more_digits", &Accuracy::wants_more_digits)
      .def_property_readonly("trusts_coef", &Accuracy::trusts_coef)
      .def_property_readonly("trusts_noise", &Accuracy::trusts_noise);

  with_state(py::class_<Posterior>(module, "Posterior", py::module_local()))
      .def_readonly("has_intercept", &Posterior::has_intercept)
      .def_property_readonly("weight", &Posterior::row_weight)
      .def_property_readonly("is_scaled", [](const Posterior& p) { return bool(p.scaling); })
      .def_property_readonly("has_sandwich", [](const Posterior& p) { return bool(p.sandwich); })
      .def_readonly("coef", &Posterior::coef)
      .def_readonly("intercept", &Posterior::intercept)
      .def_readonly("learns_noise", &Posterior::learns_noise)
      .def_property_readonly("dof", &Posterior::interval_dof)
      .def_readonly("rss", &Posterior::rss)
      .def_readonly("log_evidence", &Posterior::log_evidence)
      .def_readonly("accuracy", &Posterior::accuracy)
      .def_property_readonly(
          "has_flat_intercept",
          [](const Posterior& p) { return p.has_intercept && p.intercept_prior.size() == 0; })
      .def_readonly("relevant", &Posterior::relevant)
      .def_property_readonly("noise_variance", &Posterior::noise_variance)
      .def_property_readonly("dropped", [](const Posterior& p) { return p.precision->dropped(); })
      .def(
          "moved_constants",
          [](const Posterior& p, const Borrowed<Rows>& x) { return p.moved_constants(x.view); },
          Unlocked())
      .def(
          "may_leave_span",
          [](const Posterior& p, const Borrowed<Rows>& x) { return p.may_leave_span(x.view); },
          Unlocked())
      .def(
          "effective_coefficients",
          [](const Posterior& p) { return p.precision->effective_coefficients(p.prior); },
          Unlocked())
      .def("prior_precision", &Posterior::prior_precision)
      .def("mean", &Posterior::parameter_mean)
      .def("deviations", &Posterior::parameter_deviations, Unlocked())
      .def("covariance", &Posterior::covariance, Unlocked())
      .def("precision", &Posterior::parameter_precision, Unlocked())
      .def("contrasts", &Posterior::contrasts, Unlocked())
      .def("contrast_root", &Posterior::contrast_root, Unlocked())
      .def("centre", [](const Posterior& p) { return p.mean.origin; })
      .def("prior_mean", [](const Posterior& p) { return p.prior.mean; })
      .def(
          "left_out",
          [](const Posterior& p, const Borrowed<Data>& data, Index target) {
            if (target < 0 || target >= data.view.y.columns()) refuse("there is no such target");
            return left_out_forecasts(p, data.view, target);
          },
          Unlocked())
      .def("entropy", &Posterior::entropy)
      .def("kl_divergence", &Posterior::kl_divergence, Unlocked())
      .def("require_proper", &Posterior::require_proper)
      .def("sample", &Posterior::sample, Unlocked())
      .def("leverage", [](const Posterior& posterior, const Borrowed<Rows>& x) {
        return for_each_target(
            {&posterior}, x.view.rows(),
            [&](const Posterior& p, Index, Output out) { p.leverage(x.view, out); });
      });
  module.def("log_densities", &log_densities, Unlocked());
  module.def("predict_means", &means);
  module.def("predict_means_and_stds", &means_and_stds);
}

}  // namespace bayeslin::bindings
