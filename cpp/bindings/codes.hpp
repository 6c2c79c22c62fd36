// Each row's group, as Python passes it.
#pragma once

#include "bindings/common.hpp"
#include "core/data/keys.hpp"

namespace bayeslin::bindings {

using Codes = py::array_t<Code, py::array::c_style>;

inline const Code* codes_for(const Codes& codes, Index rows) {
  if (codes.size() != rows) refuse("there are ", rows, " rows, but ", codes.size(), " keys");
  return codes.data();
}

}  // namespace bayeslin::bindings
