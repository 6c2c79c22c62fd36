#include "core/inference/noise.hpp"

#include "bindings/state.hpp"
#include "core/data/sample.hpp"
#include "core/inference/student.hpp"

namespace bayeslin::bindings {

// Samples and fits never outlive the Python call that made them, so they need no locks.
void bind_noise(py::module_& module) {
  using BorrowedData = Borrowed<Data>;
  module.attr("scale_limits") = py::make_tuple(kSmallestScale, kLargestScale);
  py::class_<Sample>(module, "Sample", py::module_local())
      .def(py::init([](const Borrowed<Rows>& x, Index cells) {
        return Sample(rows_for_basis(x.view, cells));
      }))
      .def(
          "add", [](Sample& sample, const BorrowedData& data) { sample.add(data.view); },
          Unlocked())
      .def_property_readonly("is_whole", &Sample::is_whole)
      .def("data", [](const py::object& self) {
        return BorrowedData{self.cast<const Sample&>().data(), self};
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
      .def_readonly("moments", &StudentSums::moments)
      .def(
          "__add__",
          [](StudentSums total, const StudentSums& other) {
            total += other;
            return total;
          },
          Unlocked());
  with_state(py::class_<StudentFit>(module, "StudentFit", py::module_local()))
      .def(py::init<const Posterior&>())
      .def_property_readonly("variance", &StudentFit::variance)
      .def_property_readonly("has_collapsed", &StudentFit::has_collapsed)
      .def(
          "sums",
          [](const StudentFit& fit, const BorrowedData& data, bool precise) {
            return fit.sums(data.view, precise);
          },
          Unlocked())
      .def("step", &StudentFit::step, Unlocked())
      .def("result", &StudentFit::result);
}

}  // namespace bayeslin::bindings
