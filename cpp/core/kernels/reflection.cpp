#include "core/kernels/reflection.hpp"

namespace bayeslin {

double safe_norm(const double* values, Index count) {
  const double norm = std::sqrt(squared_norm(values, count));
  const bool is_out_of_range = norm < kSmallestSquarable || norm > kLargestSquarable;
  return is_out_of_range && count > 0 ? Numbers(values, count).stableNorm() : norm;
}

Reflection Reflection::make(double top, double* below, Index count) {
  const double norm = safe_norm(below, count);
  if (norm < kTiny) return {0, top};
  const double length = std::hypot(top, norm), result = top < 0 ? length : -length;
  Eigen::Map<Vector>(below, count) *= 1 / (top - result);
  return {(result - top) / result, result};
}

}  // namespace bayeslin
