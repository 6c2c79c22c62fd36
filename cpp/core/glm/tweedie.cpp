#include "core/glm/tweedie.hpp"

#include "core/base/parallel.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

// The logarithm of the density at μ = y, and its first two derivatives in ln φ.
struct BestDensity {
  double value = 0, first = 0, second = 0;
};

class Tweedie : public Likelihood {
 public:
  explicit Tweedie(const Family& family)
      : power_(family.shape), dispersion_(family.dispersion), shape_((2 - power_) / (power_ - 1)) {
    for (Index j = 1; j < kTabled; ++j) log_divisors_[j] = log_divisor(double(j));
  }

  const char* requirement(double y) const override { return y >= 0 ? nullptr : "at least 0"; }

  double start(double y, double mean) const override { return std::log((y + mean) / 2); }

  void terms(const double* eta, const double* y, Index count, Terms& out) const override {
    const double below = power_ - 1, above = 2 - power_;
    logarithms(y, count, out.loss);
    for (Index i = 0; i < count; ++i) {
      out.loss[i] *= above;
      out.expected[i] = above * eta[i];
      out.score[i] = -below * eta[i];
    }
    for (double* const values : {out.loss, out.expected, out.score})
      exponentials(values, count, values);
    for (Index i = 0; i < count; ++i) {
      const double of_y = y[i] * out.score[i], of_mean = out.expected[i];
      out.loss[i] = 2 * ((of_y - (y[i] > 0 ? out.loss[i] : 0) / above) / below + of_mean / above);
      out.score[i] = of_y - of_mean;
      out.weight[i] = below * of_y + above * of_mean;
      out.slope[i] = above * above * of_mean - below * below * of_y;
    }
  }

  double best_log_likelihood(double y, double) const override { return best_density(y).value; }

  BestDensity best_density(double y) const {
    constexpr double kNegligible = -30, kManyAmounts = 3000;
    if (y == 0) return {};
    const double log_y = std::log(y);
    const double mean = std::exp((2 - power_) * log_y) / ((2 - power_) * dispersion_);
    if (mean > kManyAmounts)  // the saddle point is then right to four digits
      return {-(kLogTwoPi + std::log(dispersion_) + power_ * log_y) / 2, -0.5, 0};
    const double rate = std::log(mean) + shape_ * std::log(shape_ * mean), peak = std::ceil(mean);
    const auto log_term = [&](double j) {
      return j * rate - (j < kTabled ? log_divisors_[Index(j)] : log_divisor(j));
    };
    const double largest = std::max(log_term(peak), log_term(std::max(peak - 1, 1.0)));
    double total = 0, first = 0, second = 0;
    for (const double step : {1.0, -1.0}) {
      for (double j = step > 0 ? peak : peak - 1; j >= 1; j += step) {
        const double exponent = log_term(j) - largest;
        if (exponent < kNegligible) break;
        const double term = std::exp(exponent);
        total += term;
        first += term * (j - mean);
        second += term * square(j - mean);
      }
    }
    const double scale = 1 + shape_, excess = first / total;
    return {largest + std::log(total) - scale * mean - log_y, -scale * excess,
            scale * (scale * (second / total - excess * excess) - mean)};
  }

 private:
  static constexpr Index kTabled = 256;
  double log_divisor(double j) const { return log_gamma(j + 1) + log_gamma(j * shape_); }

  double power_, dispersion_, shape_;  // the last is that of one amount
  double log_divisors_[kTabled];
};

// Sets the dispersion of greatest likelihood, and returns the logarithm of that likelihood.
double learn_dispersion(Family& family, const TweedieRows& rows) {
  constexpr int kMostSteps = 50;
  const auto& [eta, y, frequencies, effect_squares, effects] = rows;
  double deviance = effect_squares, value = 0, of_effects = 0;
  const Tweedie at_start(family);
  Terms terms;
  for (Index first = 0; first < y.size(); first += Terms::kRows) {
    const Index count = std::min(Terms::kRows, y.size() - first);
    at_start.terms(&eta[first], &y[first], count, terms);
    deviance += Numbers(terms.loss, count).dot(frequencies.segment(first, count));
    for (Index i = 0; effects.size() > 0 && i < count; ++i) {
      of_effects += frequencies[first + i] * (effects(first + i, 0) * terms.weight[i] / 2 +
                                              effects(first + i, 1) * terms.score[i]);
    }
  }
  for (int round = 0; round < kMostSteps; ++round) {
    poll_interrupt();
    const Tweedie likelihood(family);
    const double half = deviance / (2 * family.dispersion);
    BestDensity sum{-half, half, -half};
    for (Index i = 0; i < y.size(); ++i) {
      const BestDensity row = likelihood.best_density(y[i]);
      sum = {sum.value + frequencies[i] * row.value, sum.first + frequencies[i] * row.first,
             sum.second + frequencies[i] * row.second};
    }
    const double step = std::clamp(sum.first / std::max(-sum.second, half / 10), -1.0, 1.0);
    family.dispersion *= std::exp(step);
    value = sum.value + sum.first * step / 2;
    if (!(std::abs(step) > 1e-4)) break;
  }
  return value - of_effects;
}

}  // namespace

std::shared_ptr<const Likelihood> tweedie(const Family& family) {
  return std::make_shared<Tweedie>(family);
}

// The power takes Newton's steps on the profile likelihood, whose derivatives are differences.
Family fitted_tweedie(Family family, const TweedieRows& rows, bool learns_power) {
  constexpr double kLeast = 1.02, kMost = 1.98, kApart = 0.004, kLongestStep = 0.15;
  constexpr int kMostSteps = 20;
  const double mean_eta = rows.eta.dot(rows.frequencies) / rows.frequencies.sum();
  const auto moved = [&](double step) {  // this keeps the variance of a typical row
    return Family{family.name, family.link, family.shape + step,
                  family.dispersion * std::exp(-step * mean_eta)};
  };
  for (int round = 0; round < kMostSteps; ++round) {
    const double middle = learn_dispersion(family, rows);
    if (!learns_power) break;
    Family lower = moved(-kApart), upper = moved(kApart);
    const double below = learn_dispersion(lower, rows);
    const double above = learn_dispersion(upper, rows);
    const double slope = (above - below) / 2, curvature = 2 * middle - above - below;
    const double wanted = curvature > 0 ? kApart * slope / curvature : std::copysign(1.0, slope);
    const double step = std::clamp(wanted, std::max(-kLongestStep, kLeast - family.shape),
                                   std::min(kLongestStep, kMost - family.shape));
    family.shape += step;
    family.dispersion *= std::pow(upper.dispersion / lower.dispersion, step / (2 * kApart));
    if (!(std::abs(step) > kApart / 2)) break;
  }
  return family;
}

}  // namespace bayeslin::glm
