#include "core/least_squares.hpp"

#include "common.hpp"

namespace bayeslin::bindings {

void bind_least_squares(py::module_& module) {
  module.def(
      "fit_least_squares",
      [](const Moments& moments, bool fit_intercept, const Borrowed<Data>* data) {
        LeastSquaresFit fit =
            fit_least_squares(moments, fit_intercept, data ? &data->view : nullptr);
        return std::pair(std::move(fit.posteriors), fit.wants_precise);
      },
      Unlocked());
  module.def("log_likelihood", &log_likelihood);
}

}  // namespace bayeslin::bindings
