#include "core/moments/reweighted.hpp"

namespace bayeslin {

Moments reweighted(Moments moments, double factor) {
  moments.weight *= factor;
  moments.second_moments *= moments.precise ? std::sqrt(factor) : factor;
  moments.scaling = {factor * moments.scaling.count, factor * moments.scaling.log_scales};
  moments.known_products = std::make_shared<Moments::KnownProducts>();
  moments.require_finite();
  return moments;
}

GroupedMoments reweighted(GroupedMoments moments, const Vector& factors) {
  if (factors.size() != moments.groups()) refuse("there must be a factor for each group");
  const Index seconds = moments.table.rows() - 2 - 2 * moments.columns();
  for (Index g = 0; g < moments.groups(); ++g) {
    moments.table(1, g) *= factors[g];
    moments.table.col(g).tail(seconds) *= moments.precise ? std::sqrt(factors[g]) : factors[g];
    if (moments.is_scaled()) moments.scalings.col(g) *= factors[g];
  }
  return moments;
}

}  // namespace bayeslin
