#include "core/groups/effect_covariance.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {

const EffectCovariance& Fit::effect_covariance() const {
  return effect_covariance_.get([&] { return std::make_shared<EffectCovariance>(*this); });
}

Matrix Fit::group_deviations(Index f) const {
  const FittedFactor& factor = factors.at(f);
  const Index q = factor.size();
  const Vector norms = column_norms(Matrix(factor.root.transpose()));
  const Matrix unit =
      (norms.array() > 0).select(norms.cwiseInverse(), 0).asDiagonal() * factor.root;
  const EffectCovariance& of_effects = effect_covariance();
  Matrix variances = Matrix::Zero(q, factor.groups);
  for (Index g = 0; g < factor.groups; ++g) {
    const Index first = factor.first + g * q;
    for (Index k = 0; k < q; ++k) {
      for (Index l = k; l < q; ++l) {
        const double entry = (k == l ? 1 : 2) * of_effects(*this, first + k, first + l);
        variances.col(g) += entry * unit.col(k).cwiseProduct(unit.col(l));
      }
    }
  }
  return (std::sqrt(noise) * norms).asDiagonal() * variances.cwiseMax(0.0).cwiseSqrt();
}

EffectCovariance::EffectCovariance(const Fit& fit) {
  const Index p = fit.covariance.border;
  to_links_ = product(fit.fixed_map, fit.covariance.corner.bottomRightCorner(p, p));
  if (!fit.crossing) return;
  const Crossing& crossing = *fit.crossing;
  const LevelEquations equations{crossing.table, crossing.first_weights, crossing.place_weights,
                                 fit.ridges};
  if (crossing.is_estimated()) {
    levels_ = std::make_unique<LevelDraws>(equations);
  } else {
    levels_ = std::make_unique<LevelInverse>(equations, true);
  }
}

double EffectCovariance::through_fixed(const Fit& fit, Index i, Index j) const {
  const Matrix& whitened = whitened_.get([&] {
    Matrix root =
        fit.covariance.corner.bottomRightCorner(fit.covariance.border, fit.covariance.border);
    require_intact(cholesky(root), "the covariance of the effects");
    return std::make_shared<Matrix>(solve_upper_transposed(root, fit.links(0, fit.effects.size())));
  });
  return whitened.col(i).dot(whitened.col(j));
}

double EffectCovariance::operator()(const Fit& fit, Index i, Index j) const {
  if (levels_ && std::max(i, j) < fit.effects.size())
    return given_fixed(fit, i, j) + through_fixed(fit, i, j);
  if (const double* const kept = fit.covariance.find(std::min(i, j), std::max(i, j))) return *kept;
  if (fit.factors.size() == 1) return through_fixed(fit, i, j);
  return inverse_entry(fit.covariance, fit.multipliers, i, j);
}

double EffectCovariance::given_fixed(const Fit& fit, Index i, Index j) const {
  if (!levels_) return (*this)(fit, i, j) - through_fixed(fit, i, j);
  const CrossTable& table = fit.crossing->table;
  // Each earlier factor has a typical level, which has no effect.
  const auto factor_of = [&](Index effect) {
    Index f = 0;
    while (effect >= table.sizes[f]) effect -= table.sizes[f++];
    return f;
  };
  const Index f = factor_of(i), g = factor_of(j);
  return std::sqrt(fit.ridges[f]) * levels_->entry(table, i + f, j + g) * std::sqrt(fit.ridges[g]);
}

}  // namespace bayeslin::hierarchical
