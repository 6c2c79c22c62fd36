// How the core refuses a job. Nothing that the caller owns has changed when one of these throws.
#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>

namespace bayeslin {

struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string format_number(double value);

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

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw std::invalid_argument((as_text(parts) + ...));
}

// Saved state is input too: every restored object checks its shapes and ranges with this.
inline void require_intact(bool condition, const char* what) {
  if (!condition) refuse("the saved state is damaged: ", what, " is inconsistent");
}

void set_memory_limit(double bytes);

// Throws TooLarge, with the size, unless `copies` float64 matrices of this shape fit in memory.
void require_memory(double rows, double columns, double copies);

}  // namespace bayeslin
