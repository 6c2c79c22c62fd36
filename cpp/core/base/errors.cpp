#include "core/base/errors.hpp"

#include <cstdio>
#include <stdexcept>

namespace bayeslin {

std::string format_number(double value, const char* pattern) {
  char text[400];
  std::snprintf(text, sizeof text, pattern, value);
  return text;
}

void refuse_with(std::initializer_list<std::string> parts) {
  std::string message;
  for (const std::string& part : parts) message += part;
  throw std::invalid_argument(message);
}

}  // namespace bayeslin
