// Converts core objects to and from nested dicts of numbers and arrays, through their `fields`
// methods. The result does not depend on the instruction set.
#pragma once

#include "bindings/common.hpp"
#include "core/kernels/triangle.hpp"

namespace bayeslin::bindings {

template <class T>
inline constexpr bool kIsDense = std::is_same_v<T, Vector> || std::is_same_v<T, Matrix>;

struct StateWriter {
  static constexpr bool kLoads = false;
  py::dict state;

  template <class T>
  void operator()(const char* name, const T& value) {
    state[name] = write(value);
  }
  template <class T>
  void operator()(const char* name, const T& value, const T& /*if_missing*/) {
    state[name] = write(value);
  }

  // An optional number is never zero, so zero stands for none.
  template <class T>
  static py::object write(const std::optional<T>& value) {
    return write(value.value_or(0));
  }

  template <class T>
  static py::object write(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || kIsDense<T>) {
      return py::cast(value);
    } else {
      StateWriter inner;
      const_cast<T&>(value).fields(inner);  // one list of fields serves for reading and writing
      return std::move(inner.state);
    }
  }
  template <class Integer>
  static py::object write(const std::vector<Integer>& value) {
    return py::array_t<Integer>(length(value), value.data());
  }
  static py::object write(const Buffer& value) { return write(Vector(value.head(value.size()))); }
  static py::object write(const Triangle& value) { return write(value.matrix()); }
  template <class T>
  static py::object write(const std::shared_ptr<const T>& value) {
    return write(*value);
  }
};

struct StateReader {
  static constexpr bool kLoads = true;
  py::dict state;

  // This overload is for a field that older files lack.
  template <class T>
  void operator()(const char* name, T& value, const T& if_missing) {
    if (state.contains(name)) return (*this)(name, value);
    value = if_missing;
  }

  template <class T>
  static bool read(py::handle from, std::optional<T>& value) {
    T number{};
    if (!read(from, number)) return false;
    value = number == 0 ? std::nullopt : std::optional(number);
    return true;
  }

  template <class T>
  void operator()(const char* name, T& value) {
    require_intact(state.contains(name) && read(state[name], value), name);
  }

  template <class T>
  static bool read(py::handle from, T& value) {
    if constexpr (std::is_arithmetic_v<T> || kIsDense<T>) {
      if (kIsDense<T> && !py::isinstance<Array>(from)) return false;
      py::detail::make_caster<T> caster;
      if (!caster.load(from, kIsDense<T>)) return false;
      value = py::detail::cast_op<T>(std::move(caster));
    } else {
      if (!py::isinstance<py::dict>(from)) return false;
      StateReader inner{py::reinterpret_borrow<py::dict>(from)};
      value.fields(inner);
    }
    return true;
  }
  template <class Integer>
  static bool read(py::handle from, std::vector<Integer>& value) {
    if (!py::isinstance<py::array_t<Integer>>(from)) return false;
    const auto array = py::array_t<Integer, py::array::c_style>::ensure(from);
    value.assign(array.data(), array.data() + array.size());
    return true;
  }
  static bool read(py::handle from, Buffer& value) {
    Vector entries;
    if (!read(from, entries)) return false;
    value = Buffer(entries.size());
    value.head(entries.size()) = entries;
    return true;
  }
  static bool read(py::handle from, Triangle& value) {
    Matrix entries;
    if (!read(from, entries) || entries.rows() != entries.cols()) return false;
    value = Triangle(entries);
    return true;
  }
  template <class T>
  static bool read(py::handle from, std::shared_ptr<const T>& value) {
    const auto fresh = std::make_shared<T>();
    value = fresh;
    return read(from, *fresh);
  }
};

template <class T>
T read_state(py::handle state) {
  T value;
  require_intact(StateReader::read(state, value), "its layout");
  return value;
}

// Gives an immutable class `state()` and `from_state(state)`.
template <class T, class... Options>
py::class_<T, Options...> with_state(py::class_<T, Options...> type) {
  type.def("state", [](const T& value) { return StateWriter::write(value); });
  type.def_static("from_state", [](py::handle state) {
    T value = read_state<T>(state);
    value.validate();
    return value;
  });
  return type;
}

}  // namespace bayeslin::bindings
