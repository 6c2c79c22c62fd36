#include "core/models/per_group/per_group.hpp"

#include "bindings/codes.hpp"
#include "core/fit/dense.hpp"
#include "core/models/lasso/lasso.hpp"
#include "core/models/least_squares.hpp"
#include "core/models/ridge/ridge.hpp"

namespace bayeslin::bindings {
namespace {

GroupModel least_squares_by_group(bool fit_intercept) {
  const auto fit = [=](const Moments& moments) {
    const LeastSquaresFit found(moments, fit_intercept);
    return GroupFit::of(found.posteriors(), found.wants_precise());
  };
  return {fit, fit_intercept, true, 0.0};
}

GroupModel bayesian_by_group(bool fit_intercept, const std::vector<Priors>& priors) {
  const auto fit = [=](const Moments& moments) {
    return GroupFit::of(fit_dense(System(moments, fit_intercept), priors), false);
  };
  const bool is_flat = priors.at(0).intercept.size() == 0;
  return {fit, fit_intercept, true, std::nullopt, fit_intercept && is_flat};
}

GroupModel ridge_by_group(bool fit_intercept, const Vector& alphas) {
  const auto fit = [=](const Moments& moments) {
    const auto [coef, intercept, accuracy] = fit_ridge(moments, fit_intercept, alphas);
    return GroupFit{coef, intercept, {}, accuracy.wants_more_digits(), accuracy.trusts_coef()};
  };
  const bool is_one = alphas.size() > 0 && (alphas.array() == alphas[0]).all();
  return {fit, fit_intercept, false, is_one ? std::optional(alphas[0]) : std::nullopt};
}

GroupModel lasso_by_group(bool fit_intercept, double alpha, const LassoOptions& options,
                          double largest_gap) {
  const auto fit = [=](const Moments& moments) {
    LassoProblem problem(moments, fit_intercept);
    GroupFit found{Matrix::Zero(moments.features, moments.targets), Vector(moments.targets)};
    for (Index t = 0; t < moments.targets; ++t) {
      const LassoFit lasso = problem.path(t, Vector::Constant(1, alpha), options, {}).at(0);
      for (Index k = 0; k < lasso.coef.size(); ++k)
        found.coef(lasso.features[k], t) = lasso.coef[k];
      found.intercept[t] = lasso.intercept;
      found.has_converged = found.has_converged && lasso.gap <= largest_gap;
    }
    return found;
  };
  return {fit, fit_intercept};
}

using Parameters = py::array_t<double, py::array::c_style>;

// A model with the moments that it is fitted on. Immutable.
struct ModelOfGroups {
  GroupModel model;
  GroupSources sources;
  Codes places;

  Index groups() const { return sources.moments.groups(); }
  Index targets() const { return sources.moments.targets; }
  std::vector<Index> shape() const { return {groups(), targets(), length(model.columns) + 1}; }
  void require_shape(const Parameters& parameters) const {
    if (parameters.size() != groups() * targets() * shape()[2])
      refuse("the parameters do not match the groups");
  }
};

ModelOfGroups with_groups(GroupModel model, Indices columns, Indices indicators,
                          const GroupedMoments& moments, const GroupedMoments* precise,
                          const Codes& places) {
  const auto is_feature = [&](Index j) { return j >= 0 && j < moments.features; };
  if (columns.empty() || !std::all_of(columns.begin(), columns.end(), is_feature) ||
      (precise && (precise->features != moments.features || precise->targets != moments.targets)))
    refuse("the model does not match the moments");
  model.columns = std::move(columns);
  model.indicators = std::move(indicators);
  return {std::move(model),
          {moments, precise, precise ? codes_for(places, moments.groups()) : nullptr},
          places};
}

py::tuple fit_each_group(const ModelOfGroups& each, Parameters parameters,
                         py::array_t<std::int8_t, py::array::c_style> status) {
  each.require_shape(parameters);
  if (status.size() != each.groups()) refuse("the statuses do not match the groups");
  py::array_t<bool> wants_precise(each.groups());
  std::fill_n(wants_precise.mutable_data(), each.groups(), false);
  const GroupResults results{parameters.mutable_data(),
                             reinterpret_cast<GroupStatus*>(status.mutable_data()),
                             wants_precise.mutable_data()};
  const auto reason = without_gil([&] { return fit_groups(each.model, each.sources, results); });
  return py::make_tuple(wants_precise, reason);
}

Array means_by_group(const ModelOfGroups& each, const Parameters& parameters,
                     const Borrowed<Rows>& x, const Codes& codes) {
  each.require_shape(parameters);
  Array means({x.view.rows(), each.targets()});
  without_gil([&, row_codes = codes_for(codes, x.view.rows()), out = means.mutable_data()] {
    predict_groups(each.model, each.sources.moments, parameters.data(), x.view, row_codes, out);
  });
  return means;
}

py::tuple stds_by_group(const ModelOfGroups& each, const Borrowed<Rows>& x, const Codes& codes,
                        const Codes& groups, bool include_noise) {
  Array stds({x.view.rows(), each.targets()});
  const std::vector<Code> wanted(groups.data(), groups.data() + groups.size());
  const GroupUncertainty uncertainty =
      without_gil([&, row_codes = codes_for(codes, x.view.rows()), out = stds.mutable_data()] {
        return predict_group_stds(each.model, each.sources, x.view, row_codes, wanted,
                                  include_noise, out);
      });
  return py::make_tuple(stds, uncertainty.dof, uncertainty.trusts_noise);
}

py::tuple deviations_by_group(const ModelOfGroups& each) {
  Array deviations(each.shape()), noise({each.groups(), each.targets()});
  const GroupUncertainty uncertainty =
      without_gil([&, first = deviations.mutable_data(), second = noise.mutable_data()] {
        return group_deviations(each.model, each.sources, first, second);
      });
  return py::make_tuple(deviations, noise, uncertainty.dof, uncertainty.trusts_noise);
}

}  // namespace

void bind_per_group(py::module_& module) {
  py::class_<GroupModel>(module, "GroupModel", py::module_local())
      .def_static("least_squares", &least_squares_by_group)
      .def_static("bayesian", &bayesian_by_group)
      .def_static("ridge", &ridge_by_group)
      .def_static("lasso", &lasso_by_group);
  py::class_<ModelOfGroups>(module, "ModelOfGroups", py::module_local())
      .def(py::init(&with_groups), py::keep_alive<1, 5>(), py::keep_alive<1, 6>())
      .def("fit", &fit_each_group, py::arg("parameters").noconvert(), py::arg("status").noconvert())
      .def("means", &means_by_group)
      .def("stds", &stds_by_group)
      .def("deviations", &deviations_by_group);
}

}  // namespace bayeslin::bindings
