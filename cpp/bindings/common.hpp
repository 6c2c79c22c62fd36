// What all the binders share.
#pragma once

#include "core/base/types.hpp"  // before Eigen

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/gil.hpp"
#include "core/base/errors.hpp"
#include "core/data/rows.hpp"

namespace bayeslin::bindings {

namespace py = pybind11;
using Array = py::array_t<double>;
using Unlocked = py::call_guard<Released>;

// numpy has three spellings for this machine's byte order, but only this one for the opposite
// order.
inline constexpr char kForeignOrder = PY_LITTLE_ENDIAN ? '>' : '<';

// A view of Python's arrays, with the references that keep them alive.
template <class View>
struct Borrowed {
  View view;
  py::object owner;
};

template <class Work>
auto without_gil(Work work) {
  const Released release;
  return work();
}

void bind_data(py::module_& module);
void bind_splines(py::module_& module);
void bind_moments(py::module_& module);
void bind_posterior(py::module_& module);
void bind_bayesian(py::module_& module);
void bind_least_squares(py::module_& module);
void bind_ridge(py::module_& module);
void bind_average(py::module_& module);
void bind_lms(py::module_& module);
void bind_lasso(py::module_& module);
void bind_stream(py::module_& module);
void bind_active(py::module_& module);
void bind_scores(py::module_& module);
void bind_noise(py::module_& module);
void bind_residuals(py::module_& module);
void bind_conformal(py::module_& module);
void bind_diagnosis(py::module_& module);
void bind_groups(py::module_& module);
void bind_hierarchical(py::module_& module);
void bind_questions(py::module_& module);

}  // namespace bayeslin::bindings
