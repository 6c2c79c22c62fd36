#include "core/glm/dispersion.hpp"

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/glm/special.hpp"

namespace bayeslin::glm {

Dispersion Dispersion::of(const Vector& squares, const Vector& sizes, const Vector& eta,
                          const Vector& frequencies, double mean_square) {
  constexpr double kBeyondChance = 2.6, kMatters = 0.08;
  constexpr int kRounds = 8;
  const Index rows = squares.size();
  if (sizes.size() != rows || eta.size() != rows || frequencies.size() != rows)
    refuse("the rows do not match");
  const double count = frequencies.sum();
  const auto mean_of = [&](const Vector& values) { return values.dot(frequencies) / count; };
  const Vector centred = squares.array() - mean_of(squares), along = eta.array() - mean_of(eta);
  // Far too large a variance also makes its own estimate noisy, so that noise is taken in
  // proportion.
  const double spread =
      std::sqrt(std::max(mean_of(centred.cwiseAbs2()) / square(mean_of(squares)), 2.0));
  const double level = std::abs(std::log(mean_square));
  const Vector products = centred.cwiseProduct(along);
  const double trend = std::abs(mean_of(products));
  Dispersion found{mean_square, 0};
  found.departs = level > std::max(kMatters, kBeyondChance * spread / std::sqrt(count)) ||
                  (trend > kBeyondChance * std::sqrt(mean_of(products.cwiseAbs2()) / count) &&
                   trend > 2 * kMatters * mean_square * std::sqrt(mean_of(along.cwiseAbs2())));
  if (!found.departs || !(sizes.maxCoeff() > sizes.minCoeff())) return found;

  // Each square has a deviation in proportion to its mean, so the line is fitted by reweighting.
  const double least = std::min(mean_square, 1.0);
  for (int round = 0; round < kRounds; ++round) {
    const Vector weights =
        frequencies.array() / (found.constant + found.slope * sizes.array()).square();
    const double size = sizes.dot(weights) / weights.sum(),
                 height = squares.dot(weights) / weights.sum();
    const Vector apart = sizes.array() - size, weighted = weights.cwiseProduct(apart);
    found.slope = std::clamp(weighted.dot(squares) / std::max(weighted.dot(apart), kTiny), 0.0,
                             std::max(height - least, 0.0) / size);
    found.constant = height - found.slope * size;
  }
  return found;
}

// The shape k solves ln k - ψ(k) = the mean deviance / 2, by Newton's steps in ln k.
double gamma_dispersion(double mean_deviance) {
  constexpr int kSteps = 12;
  double shape = 1 / std::max(mean_deviance, kSmallestSquarable);
  for (int step = 0; step < kSteps && mean_deviance > kSmallestSquarable; ++step) {
    const double rest = -digamma_rest(shape);
    shape *= std::exp(std::log(2 * rest / mean_deviance) * rest / (shape * trigamma_rest(shape)));
  }
  return 1 / shape;
}

}  // namespace bayeslin::glm
