// How the core refuses a job. Nothing that the caller owns has changed when one of these throws.
#pragma once

#include <initializer_list>
#include <string>
#include <type_traits>

namespace bayeslin {

// `pattern` is printf's, for one double.
std::string format_number(double value, const char* pattern = "%.3g");

template <class Part>
std::string as_text(const Part& part) {
  if constexpr (std::is_floating_point_v<Part>) {
    return format_number(part);
  } else if constexpr (std::is_integral_v<Part>) {
    return std::to_string(part);
  } else {
    return part;
  }
}

[[noreturn]] void refuse_with(std::initializer_list<std::string> parts);

// Throws std::invalid_argument, with these pieces of text and numbers as its message.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  refuse_with({as_text(parts)...});
}

// Saved state is input too: every restored object checks its shapes and ranges with this.
inline void require_intact(bool condition, const char* what) {
  if (!condition) refuse("the saved state is damaged: ", what, " is inconsistent");
}

}  // namespace bayeslin
