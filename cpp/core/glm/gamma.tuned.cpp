// Positive amounts with the variance φμ².
#include "core/base/limits.hpp"
#include "core/glm/likelihood.hpp"
#include "core/glm/links.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

class Gamma : public Likelihood {
 public:
  explicit Gamma(const Family& family)
      : link_(family.link),
        constant_(-(kLogTwoPi + std::log(family.dispersion)) / 2 -
                  stirling_rest(1 / family.dispersion)) {}

  const char* requirement(double y) const override {
    return y > 0 ? nullptr : "above 0. For amounts with zeros, use family=\"tweedie\"";
  }

  // Only a constant is sure to keep every inverse positive.
  double start(double y, double mean) const override {
    return link_of(link_, link_ == Link::log ? y : mean);
  }

  void terms(const double* eta, const double* y, Index count, Terms& out) const override {
    double* const ratios = out.weight;  // y / μ
    for (Index i = 0; i < count; ++i) ratios[i] = link_ == Link::log ? -eta[i] : eta[i];
    if (link_ == Link::log) exponentials(ratios, count, ratios);
    for (Index i = 0; i < count; ++i) ratios[i] *= y[i];
    logarithms(ratios, count, out.loss);
    for (Index i = 0; i < count; ++i) {
      out.loss[i] = ratios[i] > 0 ? 2 * (ratios[i] - 1 - out.loss[i]) : kInfinity;
      if (link_ == Link::log) {
        out.score[i] = ratios[i] - 1;
        out.slope[i] = -ratios[i];
        out.expected[i] = 1;
        continue;
      }
      const double mean = eta[i] > 0 ? 1 / eta[i] : y[i];
      out.score[i] = mean - y[i];
      out.expected[i] = out.weight[i] = mean * mean;
      out.slope[i] = -2 * mean * mean * mean;
    }
  }

  double best_log_likelihood(double y, double) const override { return constant_ - std::log(y); }

 private:
  Link link_;
  double constant_;
};

}  // namespace

std::shared_ptr<const Likelihood> gamma(const Family& family) {
  return std::make_shared<Gamma>(family);
}

}  // namespace bayeslin::glm
