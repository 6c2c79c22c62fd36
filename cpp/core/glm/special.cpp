// Each series is asymptotic, so a small argument is first raised by Γ(x + 1) = x Γ(x).
#include "core/glm/special.hpp"

#include "core/linalg/spectrum.hpp"

namespace bayeslin::glm {
namespace {

constexpr double kLargeArgument = 14;

}  // namespace

double stirling_rest(double x) {
  if (x < kLargeArgument) return log_gamma(x) - (x - 0.5) * std::log(x) + x - kLogTwoPi / 2;
  const double r = 1 / (x * x);
  return (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / x;
}

double log_gamma(double x) {
  double product = 1;
  for (; x < kLargeArgument; ++x) product *= x;
  return (x - 0.5) * std::log(x) - x + kLogTwoPi / 2 + stirling_rest(x) - std::log(product);
}

double digamma_rest(double x) {
  double y = x, sum = 0;
  for (; y < kLargeArgument; ++y) sum -= 1 / y;
  const double r = 1 / (y * y);
  sum -= 0.5 / y + r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
  return y > x ? sum + std::log(y / x) : sum;
}

double trigamma_rest(double x) {
  double y = x, sum = 0;
  for (; y < kLargeArgument; ++y) sum += 1 / (y * y);
  const double r = 1 / (y * y);
  sum += r * (0.5 + (1.0 / 6 - r * (1.0 / 30 - r * (1.0 / 42 - r * (1.0 / 30 - r * 5 / 66)))) / y);
  return y > x ? sum + (1 / y - 1 / x) : sum;
}

// The nodes are the eigenvalues of the recurrence of Hermite's polynomials (Golub and Welsch,
// 1969).
NormalRule normal_rule(Index size) {
  Matrix recurrence = Matrix::Zero(size, size);
  for (Index k = 1; k < size; ++k)
    recurrence(k, k - 1) = recurrence(k - 1, k) = std::sqrt(double(k));
  const auto [values, vectors] = symmetric_spectrum(recurrence);
  return {values, vectors.row(0).cwiseAbs2()};
}

}  // namespace bayeslin::glm
