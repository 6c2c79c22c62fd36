#include "bindings/state.hpp"
#include "core/moments/accumulate.hpp"
#include "core/moments/profile.hpp"
#include "core/solve/digits.hpp"

namespace bayeslin::bindings {

void bind_moments(py::module_& module) {
  with_state(py::class_<Moments>(module, "Moments", py::module_local()))
      .def_readonly("features", &Moments::features)
      .def_readonly("targets", &Moments::targets)
      .def_readonly("rows", &Moments::rows)
      .def_readonly("weight", &Moments::weight)
      .def_property_readonly("count", &Moments::count)
      .def_property_readonly("is_scaled", [](const Moments& m) { return bool(m.scaling); })
      .def_readonly("precise", &Moments::precise)
      .def_readonly("targets_apart", &Moments::targets_apart)
      .def("mean", [](const Moments& moments) { return moments.mean.origin; })
      .def("scatter", &Moments::scatter, Unlocked())
      .def("with_features", &Moments::with_features, Unlocked())
      .def(
          "needs_precise",
          [](const Moments& moments, const Indices& features) -> std::optional<bool> {
            const Need need = moments_needed(moments, features);
            if (need == Need::unknown) return std::nullopt;
            return need == Need::precise;
          },
          Unlocked())
      .def("count_constants", &count_constants)
      .def("as_precise", &as_precise, Unlocked())
      .def("merged", &Moments::merged, Unlocked());
  module.def("rows_to_judge", &rows_to_judge);
  py::class_<Profile>(module, "Profile", py::module_local())
      .def(py::init([](double weight, Vector mean, Vector deviation) {
        require_intact(weight >= 0 && mean.size() == deviation.size() && std::isfinite(weight) &&
                           mean.allFinite() && deviation.allFinite(),
                       "the profile of the features");
        return Profile{weight, std::move(mean), std::move(deviation)};
      }))
      .def_readonly("weight", &Profile::weight)
      .def_readonly("mean", &Profile::mean)
      .def_readonly("deviation", &Profile::deviation)
      .def_static("of_moments", py::overload_cast<const Moments&>(&Profile::of), Unlocked())
      .def_static(
          "of_rows", [](const Borrowed<Data>& data) { return Profile::of(data.view); }, Unlocked())
      .def("__add__", [](Profile total, const Profile& other) { return total += other; });
  module.def(
      "accumulate",
      [](const Borrowed<Data>& data, bool precise, bool targets_apart) {
        return accumulate(data.view, precise, targets_apart);
      },
      py::arg("data"), py::arg("precise"), py::arg("targets_apart") = false, Unlocked());
}

}  // namespace bayeslin::bindings
