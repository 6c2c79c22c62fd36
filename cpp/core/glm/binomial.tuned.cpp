// Yes or no, or the share of some trials that succeed.
#include "core/glm/likelihood.hpp"
#include "core/glm/links.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

// ln P, and its first three derivatives in η, for one of the two outcomes.
struct LogChance {
  double value, first, second, third;
};

LogChance of_probit(double eta) {
  constexpr double kFarTail = -30;  // Φ underflows a little beyond this
  const double log_density = -(eta * eta + kLogTwoPi) / 2, r = 1 / (eta * eta);
  const double value = eta > kFarTail
                           ? std::log(std::erfc(-eta / std::sqrt(2.0)) / 2)
                           : log_density + std::log((1 - r * (1 - 3 * r * (1 - 5 * r))) / -eta);
  const double ratio = std::exp(log_density - value), second = -ratio * (eta + ratio);
  return {value, ratio, second, -second * (eta + 2 * ratio) - ratio};
}

LogChance of_cloglog_success(double rate) {
  const double first = rate / std::expm1(rate), second = first * (1 - rate - first);
  return {std::log(-std::expm1(-rate)), first, second,
          second * (1 - rate - 2 * first) - first * rate};
}

class Binomial : public Likelihood {
 public:
  explicit Binomial(Link link) : link_(link) {}

  const char* requirement(double y) const override {
    return y >= 0 && y <= 1 ? nullptr : "between 0 and the row's trials, which are 1 by default";
  }

  double start(double, double mean) const override { return link_of(link_, mean); }

  void terms(const double* eta, const double* y, Index count, Terms& out) const override {
    if (link_ == Link::logit) return logistic_terms(eta, y, count, out);
    for (Index i = 0; i < count; ++i) {
      LogChance yes, no;
      if (link_ == Link::probit) {
        yes = of_probit(eta[i]);
        no = of_probit(-eta[i]);
        no = {no.value, -no.first, no.second, -no.third};
      } else {
        const double rate = std::exp(std::clamp(eta[i], -kLargestExponent, kLargestExponent));
        yes = of_cloglog_success(rate);
        no = {-rate, -rate, -rate, -rate};
      }
      out.loss[i] = -2 * (y[i] * yes.value + (1 - y[i]) * no.value);
      out.score[i] = y[i] * yes.first + (1 - y[i]) * no.first;
      out.weight[i] = -(y[i] * yes.second + (1 - y[i]) * no.second);
      out.slope[i] = -(y[i] * yes.third + (1 - y[i]) * no.third);
      out.expected[i] = -yes.first * no.first;
    }
  }

  double least_loss(double y) const override {
    return y > 0 && y < 1 ? -2 * (y * std::log(y) + (1 - y) * std::log1p(-y)) : 0;
  }

  double best_log_likelihood(double y, double trials) const override {
    if (y == 0 || y == 1) return 0;
    return log_gamma(trials + 1) - log_gamma(y * trials + 1) - log_gamma((1 - y) * trials + 1) -
           trials * least_loss(y) / 2;
  }

 private:
  // Everything comes from the odds of the less likely outcome, so that tiny chances keep their
  // digits.
  static void logistic_terms(const double* __restrict eta, const double* __restrict y, Index count,
                             Terms& __restrict out) {
    for (Index i = 0; i < count; ++i) out.weight[i] = -std::abs(eta[i]);
    exponentials(out.weight, count, out.weight);
    for (Index i = 0; i < count; ++i) out.loss[i] = 1 + out.weight[i];
    logarithms(out.loss, count, out.loss);
    for (Index i = 0; i < count; ++i) {
      const double likelier = 1 / (1 + out.weight[i]), rarer = out.weight[i] * likelier;
      const double sign = std::copysign(1.0, eta[i]), surprise = (1 + sign) / 2 - sign * y[i];
      out.loss[i] = 2 * (out.loss[i] + surprise * std::abs(eta[i]));
      out.score[i] = sign * (rarer - surprise);
      out.expected[i] = out.weight[i] = likelier * rarer;
      out.slope[i] = out.weight[i] * sign * (rarer - likelier);
    }
  }

  Link link_;
};

}  // namespace

std::shared_ptr<const Likelihood> binomial(const Family& family) {
  return std::make_shared<Binomial>(family.link);
}

}  // namespace bayeslin::glm
