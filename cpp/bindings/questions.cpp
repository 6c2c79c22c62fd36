#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/questions/averages.hpp"
#include "core/questions/constraints.hpp"
#include "core/questions/hypotheses.hpp"
#include "core/questions/two_stages.hpp"

namespace bayeslin::bindings {
namespace {

Matrix sums_by_segment(const Borrowed<Rows>& x, const MatrixView& weights,
                       const std::optional<py::array_t<Code, py::array::c_style>>& segments,
                       Index n_segments) {
  if (segments && segments->size() != x.view.rows()) refuse("each row needs a segment");
  const Code* const codes = segments ? segments->data() : nullptr;
  return without_gil([&] { return weighted_sums(x.view, weights, codes, n_segments); });
}

// Returns the rows with only some of their features, and with weighted sums of all their columns
// for targets.
Borrowed<Data> mapped_rows(const Borrowed<Data>& given, const Indices& features,
                           const Matrix& targets) {
  Data data = given.view;
  const Index count = targets.cols();
  Array values({data.rows(), count});
  const LinearFunction sums{Centre::zero(targets.rows()), targets, Vector::Zero(count)};
  without_gil(
      [&, to = values.mutable_data()] { predict(data.x.beside(data.y), sums, {to, count}); });
  data.x = data.x.with_columns(features);
  data.y = Rows("y", data.rows());
  data.y.append({reinterpret_cast<const char*>(values.data()), Dtype::f64, 8 * count, 8, count});
  return {std::move(data), py::make_tuple(given.owner, values)};
}

}  // namespace

void bind_questions(py::module_& module) {
  module.def("weighted_sums", &sums_by_segment);
  module.def("wald_chi_square", &wald_chi_square, Unlocked());
  module.def("principal_directions", &principal_directions, Unlocked());
  py::class_<Ratio>(module, "Ratio", py::module_local())
      .def(py::init<Vector, Vector, Matrix, Matrix, Matrix>())
      .def("chi_square", &Ratio::chi_square)
      .def("bounds", &Ratio::bounds, Unlocked());
  with_state(py::class_<Constrained>(module, "Constrained", py::module_local()))
      .def(py::init(&Constrained::of), Unlocked())
      .def_readonly("features", &Constrained::features)
      .def_readonly("mean", &Constrained::mean)
      .def_readonly("draws", &Constrained::draws)
      .def_readonly("link", &Constrained::link)
      .def_readonly("signs", &Constrained::signs)
      .def("joined", &Constrained::joined, Unlocked())
      .def("deviations", &Constrained::deviations, Unlocked())
      .def("intervals", &Constrained::intervals, Unlocked());
  py::class_<TwoStages>(module, "TwoStages", py::module_local())
      .def(py::init<Moments, std::optional<Absorbed>, bool, Indices, Indices>(), Unlocked())
      .def("posterior", &TwoStages::posterior, py::return_value_policy::copy)
      .def("moments", &TwoStages::moments)
      .def("absorbed", &TwoStages::absorbed, Unlocked())
      .def("residual", &TwoStages::residual)
      .def(
          "on_instruments",
          [](const TwoStages& stages, const Matrix& targets, bool first_is_residual) {
            MappedFit found = stages.on_instruments(targets, first_is_residual);
            return std::pair(std::move(found.posteriors), std::move(found.absorbed));
          },
          Unlocked())
      .def("with_errors_of", &TwoStages::with_errors_of, Unlocked());
  module.def("mapped_rows", &mapped_rows);
}

}  // namespace bayeslin::bindings
