#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/glm/dispersion.hpp"
#include "core/glm/group_integrals.hpp"
#include "core/glm/links.hpp"
#include "core/glm/steps.hpp"
#include "core/glm/tweedie.hpp"

namespace bayeslin::bindings {
namespace {

using GivenOutcome = Borrowed<glm::Outcome>;
using RowValues = std::optional<py::array_t<double, py::array::c_style | py::array::forcecast>>;

// These are plain tuples in Python, so that they can be sent to a cluster's workers.
using GivenFamily = std::tuple<std::string, int, double, double>;
using GivenRound = std::tuple<GivenFamily, double, bool>;

glm::Family family_of(const GivenFamily& given) {
  const auto& [name, link, shape, dispersion] = given;
  return {name, glm::Link(link), shape, dispersion};
}

glm::Round round_of(const GivenRound& given) {
  const auto& [family, mean, uses_expected] = given;
  return {family_of(family), mean, uses_expected};
}

GivenOutcome make_outcome(const Borrowed<Data>& data, const Borrowed<Rows>* offset,
                          const Borrowed<Rows>* trials) {
  const auto column = [&](const Borrowed<Rows>* given) -> std::optional<Rows> {
    if (!given) return std::nullopt;
    if (given->view.rows() != data.view.rows() || given->view.columns() != 1)
      refuse(given->view.name(), " must have one entry for each row");
    return given->view;
  };
  if (data.view.y.columns() != 1)
    refuse("y has ", data.view.y.columns(), " targets, but a family takes one. Fit each alone");
  return {{data.view, column(offset), column(trials)},
          py::make_tuple(data.owner, offset ? offset->owner : py::none(),
                         trials ? trials->owner : py::none())};
}

py::tuple as_tuple(const Vector& values) {
  py::tuple found(values.size());
  for (Index k = 0; k < values.size(); ++k) found[k] = values[k];
  return found;
}

py::tuple working_rows(const GivenRound& round, const GivenOutcome& outcome, const RowValues& now,
                       const RowValues& before, const RowValues& variances,
                       const RowValues& skews) {
  const auto of_rows = [&](const RowValues& values) -> const double* {
    if (values && values->size() != outcome.view.data.rows()) refuse("each row needs a forecast");
    return values ? values->data() : nullptr;
  };
  if (bool(variances) != bool(skews)) refuse("the variances and the skews come together");
  const glm::Predictors eta{of_rows(now), of_rows(before), of_rows(variances), of_rows(skews)};
  glm::WorkingSums sums;
  Data data = without_gil([&] {
    return glm::working_data(outcome.view.data.x, round_of(round).columns(outcome.view, eta, sums));
  });
  return py::make_tuple(Borrowed<Data>{std::move(data), outcome.owner}, as_tuple(sums.values));
}

py::tuple working_moments(const GivenRound& round, const GivenOutcome& outcome,
                          const LinearFunction* function, bool precise) {
  glm::WorkingSums sums;
  Moments moments =
      without_gil([&] { return round_of(round).moments(outcome.view, function, precise, sums); });
  return py::make_tuple(std::move(moments), as_tuple(sums.values));
}

LinearFunction linear_function(Vector origin, Matrix coef, Vector level) {
  if (origin.size() != coef.rows() || level.size() != coef.cols())
    refuse("the function has the wrong shape");
  const Index size = origin.size();
  return {{std::move(origin), Vector::Zero(size)}, std::move(coef), std::move(level)};
}

// It never outlives the Python call that made it, so it needs no lock.
struct BoundIntegrals {
  glm::GroupIntegrals integrals;
  GivenOutcome outcome;
};

}  // namespace

void bind_glm(py::module_& module) {
  py::class_<GivenOutcome>(module, "Outcome", py::module_local()).def(py::init(&make_outcome));
  py::class_<LinearFunction>(module, "LinearFunction", py::module_local())
      .def(py::init(&linear_function))
      .def_readonly("coef", &LinearFunction::coef)
      .def("state",
           [](const LinearFunction& function) {
             const Vector level = function.level - function.coef.transpose() * function.mean.offset;
             return py::dict(py::arg("origin") = function.mean.origin,
                             py::arg("coef") = function.coef, py::arg("level") = level);
           })
      .def_static("from_state", [](const py::dict& state) {
        return linear_function(state["origin"].cast<Vector>(), state["coef"].cast<Matrix>(),
                               state["level"].cast<Vector>());
      });
  module.def("outcome_census", [](const GivenFamily& family, const GivenOutcome& outcome) {
    return as_tuple(
        without_gil([&] { return glm::take_outcome_census(family_of(family), outcome.view); }));
  });
  module.def("working_rows", &working_rows);
  module.def("working_moments", &working_moments);
  module.def(
      "losses_and_gradients",
      [](const GivenFamily& family, const GivenOutcome& outcome, const LinearFunction& function) {
        return glm::losses_and_gradients(family_of(family), outcome.view, function);
      },
      Unlocked());
  module.def(
      "row_terms",
      [](const GivenFamily& family, const GivenOutcome& outcome, const Vector& eta) {
        return glm::row_terms(family_of(family), outcome.view, eta);
      },
      Unlocked());
  module.def("links_of", [](int link, const Vector& means) {
    return Vector(
        means.unaryExpr([&](double mean) { return glm::link_of(glm::Link(link), mean); }));
  });
  module.def("stepped", &glm::stepped);
  module.def("step_length", &glm::step_length);
  module.def("weight_change", &glm::weight_change);
  module.def("finished_fit", &glm::finished_fit);
  module.def("occam_factor", &glm::occam_factor);
  module.def("moments_at", &glm::moments_at);
  module.def("gamma_dispersion", &glm::gamma_dispersion);
  module.def(
      "fitted_tweedie",
      [](const GivenFamily& family, const Vector& eta, const Vector& y, const Vector& frequencies,
         double effect_squares, const Matrix& effects, bool learns_power) {
        if (eta.size() != y.size() || frequencies.size() != y.size() ||
            (effects.size() > 0 && (effects.rows() != y.size() || effects.cols() != 2)))
          refuse("the rows do not match");
        const glm::Family found = glm::fitted_tweedie(
            family_of(family), {eta, y, frequencies, effect_squares, effects}, learns_power);
        return std::pair(found.shape, found.dispersion);
      },
      Unlocked());
  module.def("dispersion_of", [](const Vector& squares, const Vector& sizes, const Vector& eta,
                                 const Vector& frequencies, double mean_square) {
    const auto found = glm::Dispersion::of(squares, sizes, eta, frequencies, mean_square);
    return std::tuple(found.departs, found.constant, found.slope);
  });
  module.def(
      "means_of", [](int link, const Vector& eta) { return glm::means_of(glm::Link(link), eta); },
      Unlocked());
  module.def(
      "write_shifted_means",
      [](int link, const VectorView& eta, const VectorView& shift, const VectorView& variances,
         Eigen::Ref<Vector> means, Eigen::Ref<Vector> slopes) {
        glm::write_shifted_means(glm::Link(link), eta, shift, variances, means, slopes);
      },
      Unlocked());
  module.def(
      "averaged_means",
      [](int link, const Vector& eta, const Vector& variances) {
        return glm::averaged_means(glm::Link(link), eta, variances);
      },
      Unlocked());
  module.def(
      "mean_deviations",
      [](int link, const Vector& eta, const Vector& variances) {
        return glm::mean_deviations(glm::Link(link), eta, variances);
      },
      Unlocked());

  py::class_<BoundIntegrals>(module, "GroupIntegrals", py::module_local())
      .def(
          py::init([](const GivenFamily& family, const GivenOutcome& outcome,
                      const Eigen::Matrix<Index, Eigen::Dynamic, 1>& starts, bool uses_quadrature) {
            return BoundIntegrals{
                {family_of(family), outcome.view, {starts.begin(), starts.end()}, uses_quadrature},
                outcome};
          }))
      .def("match",
           [](BoundIntegrals& bound, const LinearFunction& function, double variance) {
             auto found = without_gil([&] { return bound.integrals.match(function, variance); });
             Data data = glm::working_data(bound.outcome.view.data.x, std::move(found.columns));
             return py::make_tuple(Borrowed<Data>{std::move(data), bound.outcome.owner},
                                   found.skews, found.loss, found.pearson, found.excess);
           })
      .def(
          "with_full_covariance",
          [](BoundIntegrals& bound, const Posterior& fit, double variance) {
            return bound.integrals.with_full_covariance(fit, variance);
          },
          Unlocked());
}

}  // namespace bayeslin::bindings
