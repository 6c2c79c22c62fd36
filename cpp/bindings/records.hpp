// A dict of ordinary values as a row of features, without the cost of making a frame.
#pragma once

#include "bindings/common.hpp"
#include "core/data/checks.hpp"

namespace bayeslin::bindings {

class RecordEncoder {
 public:
  // A column is its name, its number of features, and a dict from each level to its place among
  // them (-1 for none), or None for numbers, or True for dates. days(value) is a float, or None for
  // what is no date.
  RecordEncoder(const py::list& columns, py::object days) : days_(std::move(days)) {
    for (const py::handle column : columns) {
      auto [name, count, levels] = column.cast<std::tuple<py::str, Index, py::object>>();
      columns_.push_back({std::move(name), std::move(levels), width_, count});
      width_ += count;
    }
  }

  Index width() const { return width_; }

  // Writes width() values. Returns false for anything out of the ordinary, such as a gap or a new
  // level: the code that reads frames then decides what it means. The GIL must be held.
  bool encode(PyObject* record, double* out) const {
    if (!PyDict_CheckExact(record)) return false;
    for (const Column& column : columns_) {
      PyObject* const value = find(record, column.name.ptr());
      if (!value) return false;
      double* const to = out + column.first;
      if (PyDict_CheckExact(column.levels.ptr())) {
        if (!PyUnicode_Check(value) && !PyLong_CheckExact(value)) return false;
        PyObject* const place = find(column.levels.ptr(), value);
        if (!place) return false;
        std::fill_n(to, column.count, 0.0);
        if (const Index j = PyLong_AsSsize_t(place); j >= 0 && j < column.count) to[j] = 1;
      } else if (!read_number(column.levels.is_none() ? value : days_(py::handle(value)).ptr(),
                              *to)) {
        return false;
      }
    }
    return true;
  }

 private:
  struct Column {
    py::object name, levels;
    Index first, count;
  };

  static PyObject* find(PyObject* dict, PyObject* key) {
    PyObject* const value = PyDict_GetItemWithError(dict, key);
    if (!value && PyErr_Occurred()) throw py::error_already_set();
    return value;
  }

  static bool read_number(PyObject* value, double& number) {
    if (PyFloat_Check(value)) {
      number = PyFloat_AS_DOUBLE(value);
      return is_usable(number);
    }
    if (!PyLong_Check(value)) return false;
    int overflow;
    number = double(PyLong_AsLongLongAndOverflow(value, &overflow));
    return overflow == 0;
  }

  std::vector<Column> columns_;
  py::object days_;
  Index width_ = 0;
};

}  // namespace bayeslin::bindings
