#include "bindings/guarded.hpp"
#include "bindings/state.hpp"
#include "core/models/active/learner.hpp"

namespace bayeslin::bindings {
namespace {

using SharedLearner = Guarded<Learner>;

}  // namespace

void bind_active(py::module_& module) {
  using BorrowsPool = py::keep_alive<0, 1>;
  py::class_<SharedLearner>(module, "Learner", py::module_local())
      .def_static(
          "from_prior",
          [](const Borrowed<Rows>& pool, const Prior* prior, const Indices& unscaled, double noise,
             bool fit_intercept, bool averages) {
            return make_guarded([&] {
              return Learner(pool.view, prior ? std::optional(*prior) : std::nullopt, unscaled,
                             noise, fit_intercept, averages);
            });
          },
          BorrowsPool())
      .def_static(
          "from_posterior",
          [](const Borrowed<Rows>& pool, const Posterior& posterior, bool averages) {
            return make_guarded([&] { return Learner(pool.view, posterior, averages); });
          },
          BorrowsPool())
      .def_static(
          "from_state",
          [](const Borrowed<Rows>& pool, py::handle state) {
            Learner learner = read_state<Learner>(state);
            return make_guarded([&] {
              learner.restore(pool.view);
              return std::move(learner);
            });
          },
          BorrowsPool())
      .def("state",
           [](SharedLearner& shared) {
             return StateWriter::write(
                 shared.read([](const Learner& learner) { return learner.without_caches(); }));
           })
      .def("ask",
           [](SharedLearner& shared, Index count) {
             return shared.change([&](Learner& learner) { return learner.ask(count); });
           })
      .def("tell",
           [](SharedLearner& shared, const Indices& rows, const Vector& y) {
             shared.change([&](Learner& learner) { learner.tell(rows, y); });
           })
      .def("release",
           [](SharedLearner& shared, const Indices& rows) {
             shared.change([&](Learner& learner) { learner.release(rows); });
           })
      .def("variances",
           [](SharedLearner& shared) {
             return shared.change([](Learner& learner) { return learner.variances(); });
           })
      .def("gains",
           [](SharedLearner& shared) {
             return shared.read([](const Learner& learner) { return learner.gains(); });
           })
      .def("pending",
           [](SharedLearner& shared) {
             return shared.read([](const Learner& learner) { return learner.pending(); });
           })
      .def("posterior", [](SharedLearner& shared) {
        return shared.read([](const Learner& learner) {
          return std::pair(learner.told().posterior(), learner.told().prior());
        });
      });
}

}  // namespace bayeslin::bindings
