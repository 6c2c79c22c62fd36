// Counts whose variance is their mean, with a log link.
#include "core/glm/likelihood.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin::glm {
namespace {

double best_of_count(double y) {
  return y > 0 ? -(kLogTwoPi + std::log(y)) / 2 - stirling_rest(y) : 0;
}

class Poisson : public Likelihood {
 public:
  const char* requirement(double y) const override { return y >= 0 ? nullptr : "at least 0"; }

  double start(double y, double mean) const override { return start_of_counts(y, mean); }

  void terms(const double* __restrict eta, const double* __restrict y, Index count,
             Terms& __restrict out) const override {
    exponentials(eta, count, out.weight);
    logarithms(y, count, out.loss);
    for (Index i = 0; i < count; ++i) {
      out.score[i] = y[i] - out.weight[i];
      out.loss[i] = 2 * (y[i] * (out.loss[i] - eta[i]) - out.score[i]);
      out.slope[i] = out.expected[i] = out.weight[i];
    }
  }

  double best_log_likelihood(double y, double) const override {
    constexpr Index kSmallCounts = 256;
    static const Vector of_small =
        Vector::LinSpaced(kSmallCounts, 0, kSmallCounts - 1).unaryExpr(&best_of_count);
    return y < kSmallCounts && y == std::floor(y) ? of_small[Index(y)] : best_of_count(y);
  }
};

}  // namespace

std::shared_ptr<const Likelihood> poisson(const Family&) { return std::make_shared<Poisson>(); }

}  // namespace bayeslin::glm
