#include "bindings/common.hpp"
#include "core/data/keys.hpp"

namespace bayeslin::bindings {
namespace {

py::tuple numbered_keys(const py::array_t<std::int64_t, py::array::c_style>& values) {
  const Index count = values.size();
  py::array_t<Code> codes(count);
  const auto distinct = without_gil([count, from = values.data(), to = codes.mutable_data()] {
    return number_keys(from, count, to);
  });
  return py::make_tuple(py::array_t<std::int64_t>(length(distinct), distinct.data()), codes);
}

}  // namespace

void bind_groups(py::module_& module) { module.def("number_keys", &numbered_keys); }

}  // namespace bayeslin::bindings
