#include "errors.hpp"

#include <atomic>
#include <cstdio>

namespace bayeslin {
namespace {

std::atomic<double> memory_limit{1e15};

std::string format(const char* pattern, double value) {
  char text[400];
  std::snprintf(text, sizeof text, pattern, value);
  return text;
}

std::string format_bytes(double bytes) {
  return bytes < 1e12 ? format("%.1f GB", bytes / 1e9) : format("%.1f TB", bytes / 1e12);
}

}  // namespace

std::string format_number(double value) { return format("%.3g", value); }

void set_memory_limit(double bytes) { memory_limit = bytes; }

void require_memory(double rows, double columns, double copies) {
  const double bytes = rows * columns * sizeof(double);
  if (bytes * copies <= memory_limit) return;
  throw TooLarge("this job needs " + format_bytes(bytes * copies) + " of memory to work on a " +
                 format("%.0f", rows) + " x " + format("%.0f", columns) + " matrix (" +
                 format_bytes(bytes) + "), and this machine has " + format_bytes(memory_limit) +
                 ". Use fewer features, or LMS, or Lasso on sparse or wide rows");
}

}  // namespace bayeslin
