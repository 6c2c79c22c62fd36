#include "bindings/common.hpp"
#include "core/fit/dense.hpp"

namespace bayeslin::bindings {

void bind_bayesian(py::module_& module) {
  py::class_<Prior>(module, "Prior", py::module_local())
      .def_static("from_diagonal", &Prior::from_diagonal)
      .def_static("from_matrix", &Prior::from_matrix, Unlocked())
      .def("at_noise", &Prior::at_noise);
  py::class_<Priors>(module, "Priors", py::module_local())
      .def(py::init([](Prior stated, int plain, std::optional<double> noise,
                       const std::vector<std::pair<Indices, Vector>>& learned,
                       std::optional<Vector> intercept, Indices unscaled,
                       const std::vector<std::pair<Index, Index>>& categoricals,
                       bool limits_shrinkage) {
        Priors priors{std::move(stated), Priors::Plain(plain), noise};
        for (const auto& [features, base] : learned) priors.learned.push_back({features, base});
        if (intercept && intercept->size() == 2) priors.intercept = *intercept;
        for (const auto& [first, count] : categoricals) {
          if (first < 0 || count < 1 || count > priors.stated.size() - first)
            refuse("a categorical is out of range");
          if (limits_shrinkage) priors.categoricals.push_back({first, count});
        }
        priors.limits_shrinkage = limits_shrinkage;
        priors.unscaled = std::move(unscaled);
        return priors;
      }))
      .def("at_noise",
           [](Priors priors, double noise) {
             priors.noise = noise;
             return priors;
           })
      .def("with_observations",
           [](Priors priors, double in_row) {
             priors.observations_in_row = in_row;
             return priors;
           })
      .def("with_least_precision",
           [](Priors priors, Vector least) {
             priors.least_precision = std::move(least);
             return priors;
           })
      .def("with_stated",
           [](Priors priors, Indices features, const Indices& pinned) {
             for (const Index j : pinned)
               if (!std::count(features.begin(), features.end(), j))
                 refuse("feature ", j, " is not stated");
             priors.pinned = pinned;
             for (const Index j : features)
               if (j < 0 || j >= priors.stated.size()) refuse("there is no feature ", j);
             priors.flat = std::move(features);
             return priors;
           })
      .def_static("behind", &Priors::behind);
  module.def(
      "fit_dense",
      [](const Moments& moments, bool fit_intercept, const std::vector<Priors>& priors) {
        return fit_dense(System(moments, fit_intercept), priors);
      },
      Unlocked());
}

}  // namespace bayeslin::bindings
