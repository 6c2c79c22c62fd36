#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/inference/sandwich.hpp"
#include "core/models/least_squares.hpp"

namespace bayeslin::bindings {
namespace {

using CodeList = std::vector<Codes>;
using Fits = std::vector<const Posterior*>;

// Codes from `least` to below each factor's size.
FactorCodes checked_codes(const CodeList& given, const Indices& sizes, Index rows, Code least) {
  if (given.size() != sizes.size()) refuse("there must be codes for each factor");
  FactorCodes all;
  for (Index f = 0; f < length(sizes); ++f) {
    const Code* const codes = all.emplace_back(codes_for(given[f], rows));
    const Eigen::Map<const Eigen::Array<Code, Eigen::Dynamic, 1>> own(codes, rows);
    if (rows > 0 && (own.minCoeff() < least || own.maxCoeff() >= sizes[f]))
      refuse("a row has a key that the first pass did not find");
  }
  return all;
}

FactorCodes level_codes(const Absorbed& absorbed, const CodeList& given, Index rows) {
  return checked_codes(given, absorbed.table.sizes, rows, -1);
}

void require_fit(const Absorbed& absorbed, const Posterior& fit, Index target) {
  if (fit.features() != absorbed.features || target < 0 || target >= absorbed.targets)
    refuse("the fit does not match the absorbed effects");
}

py::tuple absorbed_forecast(const Absorbed& absorbed, const Fits& fits, const Borrowed<Rows>& x,
                            const CodeList& given, bool with_stds, bool include_noise,
                            bool as_leverage) {
  const Index rows = x.view.rows();
  const FactorCodes codes = level_codes(absorbed, given, rows);
  Array means({rows, absorbed.targets}), stds({with_stds ? rows : 0, absorbed.targets});
  double *const first = means.mutable_data(), *const second = stds.mutable_data();
  const Index undetermined = without_gil([&] {
    return absorbed.predict(x.view, codes, fits, first, with_stds ? second : nullptr, include_noise,
                            with_stds && as_leverage);
  });
  return py::make_tuple(means, stds, undetermined);
}

// These two never outlive the Python call that made them, so they need no lock.
struct BoundCounter {
  Indices sizes;
  CrossCounter counter;
};

struct BoundSandwich {
  Indices levels, clusters;
  SandwichSums sums;
};

}  // namespace

void bind_absorbed(py::module_& module) {
  py::class_<BoundCounter>(module, "CrossCounter", py::module_local())
      .def(py::init([](const Indices& sizes) { return BoundCounter{sizes, CrossCounter(sizes)}; }))
      .def("add",
           [](BoundCounter& own, const Borrowed<Data>& data, const CodeList& given) {
             const FactorCodes codes = checked_codes(given, own.sizes, data.view.rows(), -1);
             without_gil([&] { own.counter.add(data.view, codes); });
           })
      .def(
          "absorb",
          [](BoundCounter& own, const std::vector<const GroupedMoments*>& levels) {
            return Absorbed::of(own.counter.finish(), levels);
          },
          Unlocked());

  with_state(py::class_<Absorbed>(module, "Absorbed", py::module_local()))
      .def_readonly("features", &Absorbed::features)
      .def_readonly("targets", &Absorbed::targets)
      .def_readonly("rank", &Absorbed::rank)
      .def_readonly("has_converged", &Absorbed::has_converged)
      .def_readonly("is_rank_exact", &Absorbed::is_rank_exact)
      .def_property_readonly("sizes", [](const Absorbed& own) { return own.table.sizes; })
      .def(
          "within_moments",
          [](const Absorbed& own, const Borrowed<Data>& data, const CodeList& given, bool precise) {
            const FactorCodes codes = level_codes(own, given, data.view.rows());
            return without_gil([&] { return own.within_moments(data.view, codes, precise); });
          })
      .def("fit",
           [](const Absorbed& own, const Moments& within) {
             return without_gil([&] {
               auto fits = own.fit(within);
               const bool wants_precise = !within.precise && wants_precise_errors(fits);
               return std::tuple(std::move(fits), wants_precise, own.absorbed_features(within));
             });
           })
      .def("effects",
           [](const Absorbed& own, const Posterior& fit, Index target) {
             require_fit(own, fit, target);
             return own.effects(fit, target);
           })
      .def("intercept",
           [](const Absorbed& own, const Posterior& fit, Index target) {
             require_fit(own, fit, target);
             return own.intercept(fit, target);
           })
      .def("goodness", &goodness_within)
      .def("forecast", &absorbed_forecast);

  py::class_<BoundSandwich>(module, "SandwichSums", py::module_local())
      .def(py::init([](std::vector<Posterior> fits, const Absorbed* absorbed, int kind, Index lags,
                       const Indices& clusters) {
             const Released release;
             return BoundSandwich{absorbed ? absorbed->table.sizes : Indices(),
                                  clusters,
                                  {std::move(fits), absorbed, Robust(kind), lags, clusters}};
           }),
           py::keep_alive<1, 3>())
      .def("add",
           [](BoundSandwich& own, const Borrowed<Data>& data, const CodeList& levels,
              const CodeList& clusters) {
             const FactorCodes first = checked_codes(levels, own.levels, data.view.rows(), -1);
             const FactorCodes second = checked_codes(clusters, own.clusters, data.view.rows(), 0);
             without_gil([&] { own.sums.add(data.view, first, second); });
           })
      .def(
          "finish",
          [](BoundSandwich& own) {
            auto fits = own.sums.finish();
            return std::tuple(std::move(fits), own.sums.cluster_counts(),
                              own.sums.was_indefinite());
          },
          Unlocked());
}

}  // namespace bayeslin::bindings
