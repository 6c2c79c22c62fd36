#include "bindings/state.hpp"
#include "core/models/conformal/tracker.hpp"
#include "core/posterior/left_out_rows.hpp"
#include "core/statistics/calibration.hpp"

namespace bayeslin::bindings {
namespace {

using DoubleRun = py::array_t<double, py::array::c_style | py::array::forcecast>;
using CountRun = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

LinearFunction line_beside(const Posterior& smoother, const Vector& coef, double intercept) {
  if (coef.size() != smoother.features()) refuse("the fit does not match the features");
  return {Centre::zero(coef.size()), coef, Vector::Constant(1, intercept)};
}

// Returns the tracker after the rows, and their lower and upper ends.
py::tuple run_tracker(Tracker tracker, const DoubleRun& means, const DoubleRun& deviations,
                      const DoubleRun& y) {
  const Index n = y.size();
  if (means.size() != n || deviations.size() != n) refuse("each y needs a forecast");
  Array lower(n), upper(n);
  without_gil([&, low = lower.mutable_data(), high = upper.mutable_data()] {
    tracker.run(n, means.data(), deviations.data(), y.data(), low, high);
  });
  return py::make_tuple(tracker, lower, upper);
}

}  // namespace

void bind_conformal(py::module_& module) {
  module.def(
      "studentised_residuals",
      [](const Posterior& smoother, const Borrowed<Data>& data, const Vector& coef,
         double intercept) {
        return studentised_residuals(smoother, data.view, line_beside(smoother, coef, intercept));
      },
      Unlocked());
  module.def("independent_errors", &independent_errors, Unlocked());
  with_state(py::class_<Calibration>(module, "Calibration", py::module_local()))
      .def_property_readonly("weight", [](const Calibration& made) { return made.counts.sum(); })
      .def_property_readonly("features",
                             [](const Calibration& made) { return made.shape.coef.size(); })
      .def(
          "ends", [](const Calibration& made, double level) { return made.ends(level, false); },
          Unlocked())
      .def(
          "interval",
          [](const Calibration& made, const Borrowed<Rows>& x, const Vector& means,
             const Vector& spreads, const Vector& extra, const Matrix& ends) {
            return made.interval(made.shape.at(x.view), means, spreads, extra, ends);
          },
          Unlocked());
  py::class_<Calibrator>(module, "Calibrator", py::module_local())
      .def(py::init([](const Borrowed<Data>& sample, const Vector& errors, const Vector& coef,
                       bool is_whole) {
        return without_gil([&] { return Calibrator(sample.view, errors, coef, is_whole); });
      }))
      .def(
          "add",
          [](Calibrator& calibrator, const Borrowed<Data>& data, const Posterior& smoother,
             const Vector& coef, double intercept) {
            calibrator.add(data.view, smoother, line_beside(smoother, coef, intercept));
          },
          Unlocked())
      .def("result", &Calibrator::result, Unlocked());

  with_state(py::class_<Tracker>(module, "Tracker", py::module_local()))
      .def(py::init(&Tracker::start))
      .def_readonly("rows", &Tracker::rows)
      .def_readonly("misses", &Tracker::misses)
      .def("update",
           [](Tracker& tracker, double mean, double deviation, double y) {
             const auto [lower, upper] = tracker.interval(mean, deviation);
             tracker.learn(mean, deviation, lower, upper, y);
             return std::tuple(mean, lower, upper);
           })
      .def("run", &run_tracker)
      .def("run_late", [](Tracker tracker, Matrix table, const CountRun& known) {
        const Indices counts(known.data(), known.data() + known.size());
        const Index learned = without_gil([&] { return tracker.run_late(table, counts); });
        return std::tuple(tracker, std::move(table), learned);
      });
}

}  // namespace bayeslin::bindings
