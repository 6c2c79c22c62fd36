// The module's entry point. No other file knows the name of the instruction set.
#include <pybind11/pybind11.h>

namespace bayeslin::bindings {
void bind_all(pybind11::module_& module);
}

PYBIND11_MODULE(BAYESLIN_MODULE, module) { bayeslin::bindings::bind_all(module); }
