#include "bindings/guarded.hpp"
#include "core/base/limits.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"

namespace bayeslin::bindings {

void bind_all(py::module_& module) {
  module.attr("eigen") = as_text(EIGEN_WORLD_VERSION) + "." + as_text(EIGEN_MAJOR_VERSION) + "." +
                         as_text(EIGEN_MINOR_VERSION);
  module.attr("compiler") = BAYESLIN_COMPILER;
  module.attr("largest_value") = kLargestValue;
  module.def("set_thread_count", &set_thread_count);
  module.def("thread_count", &thread_count);
  module.def("note_fork", [] { ++forks; });
  module.def("set_memory_limit", &set_memory_limit);
  module.def("require_memory", [](double rows, double columns, double copies) {
    require_memory(rows, columns, copies);
  });
  module.def("require_memory", &require_memory);

  set_interrupt_hook(&Released::check_signals);
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const TooLarge& refusal) {
      py::set_error(py::module_::import("bayeslin._base.errors").attr("TooLargeError"),
                    refusal.what());
    }
  });

  bind_data(module);
  bind_splines(module);
  bind_moments(module);
  bind_posterior(module);
  bind_bayesian(module);
  bind_least_squares(module);
  bind_ridge(module);
  bind_average(module);
  bind_lms(module);
  bind_lasso(module);
  bind_stream(module);
  bind_active(module);
  bind_scores(module);
  bind_noise(module);
  bind_conformal(module);
  bind_diagnosis(module);
  bind_groups(module);
  bind_hierarchical(module);
  bind_residuals(module);
  bind_questions(module);
}

}  // namespace bayeslin::bindings
