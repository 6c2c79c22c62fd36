// Numbering the distinct values of a column of text.
#pragma once

#include <string_view>

#include "core/data/keys.hpp"

namespace bayeslin {

// Returns the place of one of each distinct text, in the order of their bytes, and writes each
// text's number among those to `codes`. UTF-8 sorts as its code points do.
Indices number_texts(const std::vector<std::string_view>& texts, Code* codes);

}  // namespace bayeslin
