// Large allocations: refusing one that cannot fit, and getting the others quickly.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <vector>

namespace bayeslin {

struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void set_memory_limit(double bytes);

// Throws TooLarge, with the size and the advice, unless `copies` float64 matrices of this shape fit
// in memory.
void require_memory(
    double rows, double columns, double copies,
    const char* advice = "Use fewer features, or LMS, or Lasso on sparse or wide rows");

// Asks Linux to back memory that has not been touched yet with huge pages, as numpy does for its
// arrays. Faulting in small pages can take longer than the work that is done on them.
void prefer_huge_pages(void* start, std::size_t bytes);
template <class Array>
void prefer_huge_pages(Array& values) {
  prefer_huge_pages(values.data(), std::size_t(values.size()) * sizeof(*values.data()));
}

template <class Value>
void reserve_huge(std::vector<Value>& values, std::ptrdiff_t count) {
  values.reserve(std::size_t(count));
  prefer_huge_pages(values.data(), values.capacity() * sizeof(Value));
}

}  // namespace bayeslin
