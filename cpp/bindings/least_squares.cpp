#include "core/models/least_squares.hpp"

#include "bindings/state.hpp"

namespace bayeslin::bindings {
namespace {

struct FitSums {
  LeastSquaresFit::Sums of_targets;
};

FitSums added(FitSums total, const FitSums& other) {
  for (size_t t = 0; t < total.of_targets.size(); ++t)
    total.of_targets[t] += other.of_targets.at(t);
  return total;
}

// Returns a column for each target, which holds the RSS and then each entry of the gradient. Each
// number is two doubles, with the high part first.
Matrix state_of_sums(const FitSums& sums) {
  const auto& all = sums.of_targets;
  Matrix state(all.empty() ? 1 : 1 + 2 * length(all[0].gradient), length(all));
  for (Index t = 0; t < state.cols(); ++t) {
    state(0, t) = all[t].rss;
    for (Index j = 0; j < length(all[t].gradient); ++j) {
      state(1 + 2 * j, t) = all[t].gradient[j].high;
      state(2 + 2 * j, t) = all[t].gradient[j].low;
    }
  }
  return state;
}

FitSums sums_of_state(const Matrix& state) {
  require_intact(state.rows() % 2 == 1, "the shape of the sums");
  FitSums sums{LeastSquaresFit::Sums(state.cols())};
  for (Index t = 0; t < state.cols(); ++t) {
    sums.of_targets[t].rss = state(0, t);
    for (Index i = 1; i < state.rows(); i += 2)
      sums.of_targets[t].gradient.push_back({state(i, t), state(i + 1, t)});
  }
  return sums;
}

// A fit with the calls that made it, from which another process can make it again, bit for bit.
struct RecordedFit : LeastSquaresFit {
  using LeastSquaresFit::LeastSquaresFit;

  py::object moments;
  bool fit_intercept = false;
  std::vector<FitSums> corrections;
};

RecordedFit recorded_fit(py::object moments, bool fit_intercept, std::vector<FitSums> corrections) {
  const auto& core_moments = moments.cast<const Moments&>();
  RecordedFit fit = without_gil([&] {
    RecordedFit made(core_moments, fit_intercept);
    for (const FitSums& total : corrections) made.correct(total.of_targets);
    return made;
  });
  fit.moments = std::move(moments);
  fit.fit_intercept = fit_intercept;
  fit.corrections = std::move(corrections);
  return fit;
}

}  // namespace

void bind_least_squares(py::module_& module) {
  using Fit = RecordedFit;  // it never outlives the Python call that made it, so it needs no lock
  py::class_<FitSums>(module, "ResidualSums", py::module_local())
      .def("__add__", &added)
      .def("state", &state_of_sums)
      .def_static("from_state", &sums_of_state);
  py::class_<Fit>(module, "LeastSquaresFit", py::module_local())
      .def(py::init(&recorded_fit), py::arg(), py::arg(), py::arg() = py::tuple())
      .def("recipe",
           [](const Fit& fit) {
             return py::make_tuple(fit.moments, fit.fit_intercept, std::vector(fit.corrections));
           })
      .def_property_readonly("wants_precise", &Fit::wants_precise)
      .def_property_readonly("wants_pass", &Fit::wants_pass)
      .def(
          "sums",
          [](const Fit& fit, const Borrowed<Data>& data) { return FitSums{fit.sums(data.view)}; },
          Unlocked())
      .def(
          "correct",
          [](Fit& fit, const FitSums& total) {
            fit.correct(total.of_targets);
            fit.corrections.push_back(total);
          },
          Unlocked())
      .def("posteriors", &Fit::posteriors, Unlocked());
  module.def("log_likelihood", &log_likelihood);
  py::class_<Goodness>(module, "Goodness", py::module_local())
      .def_readonly("r_squared", &Goodness::r_squared)
      .def_readonly("adjusted_r_squared", &Goodness::adjusted_r_squared)
      .def_readonly("within_r_squared", &Goodness::within_r_squared)
      .def_readonly("aic", &Goodness::aic)
      .def_readonly("bic", &Goodness::bic)
      .def_readonly("f_statistic", &Goodness::f_statistic)
      .def_readonly("f_dof", &Goodness::f_dof);
  module.def("goodness_of_fit", &goodness_of_fit, Unlocked());
}

}  // namespace bayeslin::bindings
