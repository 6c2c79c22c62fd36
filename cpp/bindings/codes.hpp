// Each row's group, as Python passes it.
#pragma once

#include "bindings/common.hpp"
#include "core/data/keys.hpp"
#include "core/kernels/level_sweep.hpp"

namespace bayeslin::bindings {

using Codes = py::array_t<Code, py::array::c_style>;

inline const Code* codes_for(const Codes& codes, Index rows) {
  if (codes.size() != rows) refuse("there are ", rows, " rows, but ", codes.size(), " keys");
  return codes.data();
}

using CodeList = std::vector<Codes>;

// Checks and returns the codes of several factors, each from `least` to below that factor's size.
inline std::vector<const Code*> checked_codes(const CodeList& given, const Indices& sizes,
                                              Index rows, Code least) {
  if (given.size() != sizes.size()) refuse("there must be codes for each factor");
  std::vector<const Code*> all;
  for (Index f = 0; f < length(sizes); ++f) {
    const Code* const codes = all.emplace_back(codes_for(given[f], rows));
    if (!are_within(codes, rows, least, sizes[f]))
      refuse("a row has a key that the first pass did not find");
  }
  return all;
}

}  // namespace bayeslin::bindings
