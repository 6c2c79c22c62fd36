#include "core/families/noise.hpp"

#include "bindings/state.hpp"
#include "core/data/sample.hpp"
#include "core/families/student.hpp"

namespace bayeslin::bindings {

// A family never outlives the Python call that made it, so it needs no lock.
void bind_noise(py::module_& module) {
  using BorrowedData = Borrowed<Data>;
  module.attr("scale_limits") = py::make_tuple(kSmallestScale, kLargestScale);
  module.def("rows_for_basis",
             [](const Borrowed<Rows>& x, Index cells) { return rows_for_basis(x.view, cells); });
  module.def("spread_rows", [](Index first, Index count, double share) {
    const auto [places, fractions] = spread_rows(first, count, share);
    return py::make_tuple(py::array_t<Index>(length(places), places.data()),
                          Array(length(fractions), fractions.data()));
  });

  with_state(py::class_<Noise>(module, "Noise", py::module_local()))
      .def(py::init<>())
      .def_readonly("scale", &Noise::scale)
      .def_readonly("dof", &Noise::dof)
      .def(
          "move",
          [](const Noise& noise, const BorrowedData& sample, const Posterior& before,
             const Posterior& after) { return noise.move(sample.view, before, after); },
          Unlocked())
      .def_property_readonly("features",
                             [](const Noise& noise) {
                               return noise.log_shape.functions() > 0
                                          ? std::optional(noise.log_shape.coef.size())
                                          : std::nullopt;
                             })
      .def(
          "refitted",
          [](const Noise& before, const BorrowedData& sample, const Posterior& posterior) {
            return Noise::varying(sample.view, posterior, before);
          },
          Unlocked())
      .def(
          "measured",
          [](const Noise& noise, const BorrowedData& sample, const Posterior& posterior) {
            return noise.measured(sample.view, posterior);
          },
          Unlocked())
      .def(
          "shape", [](const Noise& noise, const Borrowed<Rows>& x) { return noise.shape(x.view); },
          Unlocked())
      .def("scaled", [](const Noise& noise, const BorrowedData& data) {
        return BorrowedData{without_gil([&] { return noise.scaled(data.view); }), data.owner};
      });

  with_state(py::class_<StudentSums>(module, "StudentSums", py::module_local()))
      .def("merged", [](StudentSums total, const StudentSums& other) {
        total += other;
        return total;
      });
  with_state(py::class_<StudentFamily>(module, "StudentFamily", py::module_local()))
      .def(py::init<const Posterior&>())
      .def_property_readonly("variance", &StudentFamily::variance)
      .def_property_readonly("has_collapsed", &StudentFamily::has_collapsed)
      .def_property_readonly("evidence_change", &StudentFamily::evidence_change)
      .def("noise", [](const StudentFamily& family) { return family.noise(); })
      .def("working",
           [](const StudentFamily& family, const BorrowedData& data, const VectorView& fitted,
              const VectorView& before) {
             auto found = without_gil([&] { return family.working(data.view, fitted, before); });
             return std::pair(BorrowedData{std::move(found.first), data.owner}, found.second);
           })
      .def(
          "working_moments",
          [](const StudentFamily& family, const BorrowedData& data, bool precise) {
            return family.working_moments(data.view, precise);
          },
          Unlocked())
      .def("step", &StudentFamily::step, Unlocked())
      .def("finished", &StudentFamily::finished);
}

}  // namespace bayeslin::bindings
