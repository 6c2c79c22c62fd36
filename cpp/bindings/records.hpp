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
      const bool is_whole =
          name.attr("isdecimal")().cast<bool>() && py::str(py::int_(name)).equal(name);
      columns_.push_back(
          {name, is_whole ? py::int_(name) : py::object(), std::move(levels), width_, count});
      width_ += count;
    }
  }

  Index width() const { return width_; }

  // Returns an encoder for a stream whose features grow. It reads a missing name as zero, and
  // rejects a record that has a new name.
  RecordEncoder sparse() const {
    RecordEncoder copy = *this;
    copy.is_sparse_ = true;
    return copy;
  }

  // Writes width() values. Returns false for anything unusual, such as a missing value or a new
  // level: the code that reads frames then decides what it means. The GIL must be held.
  bool encode(PyObject* record, double* out) const {
    if (!PyDict_CheckExact(record)) return false;
    Index found = 0;
    for (const Column& column : columns_) {
      PyObject* value = find(record, column.name.ptr());
      if (!value && column.number) value = find(record, column.number.ptr());
      if (!value && !is_sparse_) return false;
      found += value != nullptr;
      double* const to = out + column.first;
      if (!value) {
        std::fill_n(to, column.count, 0.0);
      } else if (PyDict_CheckExact(column.levels.ptr())) {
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
    return !is_sparse_ || found == PyDict_Size(record);
  }

 private:
  struct Column {
    // If the name spells an integer, a record may use that integer, `number`, as its key.
    py::object name, number, levels;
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
  bool is_sparse_ = false;
};

}  // namespace bayeslin::bindings
