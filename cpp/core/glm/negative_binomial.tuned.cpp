// Counts with the variance μ + μ² / θ, and a log link. The shape that is learned is 1 / θ.
#include "core/glm/likelihood.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

class NegativeBinomial : public Likelihood {
 public:
  explicit NegativeBinomial(double theta) : theta_(theta), at_zero_(rests_at(theta)) {
    for (Index y = 0; y < kSmallCounts; ++y) of_small_[y] = rests_at(theta + double(y));
  }

  const char* requirement(double y) const override { return y >= 0 ? nullptr : "at least 0"; }

  double start(double y, double mean) const override { return start_of_counts(y, mean); }

  void terms(const double* eta, const double* y, Index count, Terms& out) const override {
    exponentials(eta, count, out.expected);
    logarithms(y, count, out.loss);
    for (Index i = 0; i < count; ++i) {
      const double mean = out.expected[i], inverse = 1 / (mean + theta_), share = theta_ * inverse;
      out.loss[i] = 2 * (y[i] * (out.loss[i] - eta[i]) - (y[i] + theta_) * log_ratio(y[i], mean));
      out.score[i] = share * (y[i] - mean);
      out.expected[i] = share * mean;
      out.weight[i] = out.expected[i] * (y[i] + theta_) * inverse;
      out.slope[i] = out.weight[i] * (2 * share - 1);
    }
  }

  double best_log_likelihood(double y, double) const override {
    if (y == 0) return 0;
    return -(kLogTwoPi + std::log(y) + std::log1p(y / theta_)) / 2 + stirling_rest(y + theta_) -
           stirling_rest(theta_) - stirling_rest(y);
  }

  bool has_shape() const override { return true; }

  ShapeTerms shape_terms(double eta, double y) const override {
    const double mean = std::exp(std::min(eta, kLargestExponent)), inverse = 1 / (mean + theta_);
    const double miss = (y - mean) * inverse;
    const bool is_small = y < kSmallCounts && y == std::floor(y);
    const Rests rests = is_small ? of_small_[Index(y)] : rests_at(y + theta_);
    // These are in θ. Each is then taken to 1 / θ, in which θ has the slope -θ².
    const double first = (rests.digamma - at_zero_.digamma) + (log_ratio(y, mean) - miss);
    const double second = (rests.trigamma - at_zero_.trigamma) + miss * miss / (y + theta_);
    const double rate = -theta_ * theta_, share = mean * inverse;
    return {rate * first, -rate * (rate * second - 2 * theta_ * first), rate * share * miss,
            rate * share * inverse * (2 * theta_ * share + y * (2 * share - 1))};
  }

 private:
  static constexpr Index kSmallCounts = 64;
  struct Rests {
    double digamma, trigamma;
  };
  static Rests rests_at(double x) { return {digamma_rest(x), trigamma_rest(x)}; }

  // Returns ln((y + θ) / (μ + θ)).
  double log_ratio(double y, double mean) const {
    const double miss = (y - mean) / (mean + theta_);
    return miss > -0.5 ? std::log1p(miss) : std::log((y + theta_) / (mean + theta_));
  }

  double theta_;
  Rests at_zero_, of_small_[kSmallCounts];
};

}  // namespace

std::shared_ptr<const Likelihood> negative_binomial(const Family& family) {
  return std::make_shared<NegativeBinomial>(family.shape);
}

}  // namespace bayeslin::glm
