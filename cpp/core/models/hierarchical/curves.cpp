#include "core/models/hierarchical/curves.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

Reduced with_penalty_rows(Reduced reduced, const Indices& bends, const Vector& penalties) {
  const Index before = reduced.pooled.rows(), count = length(bends);
  Matrix pooled = Matrix::Zero(before + count, reduced.pooled.cols());
  pooled.topRows(before) = reduced.pooled;
  for (Index i = 0; i < count; ++i) pooled(before + i, 1 + bends[i]) = std::sqrt(penalties[i]);
  reduced.pooled = std::move(pooled);
  reduced.weight += double(count);
  reduced.pooled_weight += double(count);
  return reduced;
}

// With every other effect integrated out. The bends' posterior precision is XᵀX + P.
System system_of_bends(const Fit& fit, const Indices& bends, const Vector& penalties) {
  const Index count = length(bends);
  const Matrix all = fit.fixed_covariance();
  Matrix root(count, count);
  Vector coef(count);
  for (Index j = 0; j < count; ++j) {
    coef[j] = fit.coef[bends[j]];
    for (Index i = 0; i < count; ++i) root(i, j) = all(1 + bends[i], 1 + bends[j]);
  }
  if (!cholesky(root)) refuse("the splines are too nearly dependent. Give them fewer knots");
  System system;
  system.x = row_gram(invert_upper(root));
  system.y = product(system.x, coef);
  system.x.diagonal() -= penalties;
  constexpr double kLeftByRounding = 1e-9;
  for (Index j = 0; j < count; ++j) {
    if (system.x(j, j) > kLeftByRounding * penalties[j]) continue;
    system.x.row(j).setZero();
    system.x.col(j).setZero();
    system.y(j, 0) = 0;
  }
  system.weight = fit.weight - double(fit.fixed_map.cols());
  system.x_norms = system.x.diagonal().cwiseMax(0.0).cwiseSqrt();
  system.y_norms =
      Vector::Constant(1, std::sqrt(fit.noise * system.weight + coef.dot(system.y.col(0))));
  system.x_mean = Centre::zero(count);
  system.y_mean = Centre::zero(1);
  return system;
}

}  // namespace

Fit fit_with_curves(const Reduced& reduced, const std::vector<Factor>& factors,
                    const Options& options, Index most_steps, const Curves& curves) {
  constexpr int kMostRounds = 100;                      // it takes about five
  constexpr double kFirstShare = 1e-3, kAgreed = 1e-5;  // the last in degrees of freedom
  const Index features = reduced.centre.size() - 1;
  if (!options.restricted)
    refuse("a spline's smoothness is learned by REML, so it needs method=\"reml\"");
  if (!(reduced.weight > double(features + 1))) {
    refuse("there are ", reduced.weight, " rows for ", features + 1,
           " coefficients, which is too few beside groups. Give the splines fewer knots, with k");
  }
  Indices bends;
  Curves among_bends;
  Vector penalties;
  for (const auto& [first, count] : curves) {
    if (first < 0 || count < 1 || count > features - first) refuse("a curve is out of range");
    among_bends.emplace_back(length(bends), count);
    for (Index j = first; j < first + count; ++j) bends.push_back(j);
    const double squares =
        reduced.rows.col(1 + first).squaredNorm() + reduced.pooled.col(1 + first).squaredNorm();
    penalties.conservativeResize(length(bends));
    penalties.tail(count).setConstant(std::max(kFirstShare * squares, 1.0));
  }
  for (Index round = 0, evaluations = 0;; ++round) {
    Fit fit = Fit::of(with_penalty_rows(reduced, bends, penalties), factors, options, most_steps);
    fit.evaluations = evaluations += fit.evaluations;
    Solver solver(system_of_bends(fit, bends, penalties));
    const Prior flat = Prior::isotropic(length(bends), 0);
    const Vector next =
        search_smoothness(solver, 0, among_bends, flat, {}, {}, penalties).prior.diagonal;

    // How far the share of each coefficient that its prior holds would move.
    const Vector deviations = fit.deviations();
    double move = 0;
    for (Index i = 0; i < length(bends); ++i) {
      const double held = penalties[i] * square(deviations[1 + bends[i]]) / fit.noise;
      const double ratio = next[i] / penalties[i];
      move += std::abs(held * ratio / (1 - held + held * ratio) - held);
    }
    if (move > kAgreed && round < kMostRounds) {
      penalties = next;
      continue;
    }
    if (move > kAgreed) fit.remaining = std::max(fit.remaining, square(move));
    fit.weight = reduced.weight;
    fit.criterion -= penalties.array().log().sum();
    fit.penalties = Vector::Zero(features);
    for (Index i = 0; i < length(bends); ++i) fit.penalties[bends[i]] = penalties[i];
    return fit;
  }
}

}  // namespace bayeslin::hierarchical
