#include "core/base/memory.hpp"

#include <atomic>
#include <cstdint>
#include <limits>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/base/errors.hpp"

namespace bayeslin {
namespace {

constexpr double kGigabyte = 1e9, kTerabyte = 1e12;

std::atomic<double> memory_limit{std::numeric_limits<double>::max()};

std::string format_bytes(double bytes) {
  return bytes < kTerabyte ? format_number(bytes / kGigabyte, "%.1f GB")
                           : format_number(bytes / kTerabyte, "%.1f TB");
}

}  // namespace

void set_memory_limit(double bytes) { memory_limit = bytes; }

void require_memory(double rows, double columns, double copies, const char* advice) {
  const double bytes = rows * columns * sizeof(double);
  if (bytes * copies <= memory_limit) return;
  throw TooLarge("this job needs " + format_bytes(bytes * copies) + " of memory to work on a " +
                 format_number(rows, "%.0f") + " x " + format_number(columns, "%.0f") +
                 " matrix (" + format_bytes(bytes) + "), and this process may use " +
                 format_bytes(memory_limit) + ". " + advice);
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = 1 << 21;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  if (bytes < 2 * kHugePage) return;
  madvise(static_cast<char*>(start) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

}  // namespace bayeslin
