#include "core/questions/two_stages.hpp"

#include "core/fit/dense.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/statistics/sandwich.hpp"

namespace bayeslin {
namespace {

Moments mapped_moments(const Moments& given, const Matrix& map, Index features) {
  Moments found = Moments::empty(features, map.cols() - features, given.precise);
  found.rows = given.rows;
  found.weight = given.weight;
  found.scaling = given.scaling;
  found.mean = {map.transpose() * given.mean.origin, map.transpose() * given.mean.offset};
  Matrix half = product(given.second_moments, map);
  if (given.precise) {
    found.second_moments = Matrix::Zero(map.cols(), map.cols());
    absorb_rows(found.second_moments, half);
  } else {
    found.second_moments = transposed_product(map, half);
    copy_upper_to_lower(found.second_moments);
    found.second_moments.diagonal() = found.second_moments.diagonal().cwiseMax(0.0);
  }
  return found;
}

}  // namespace

TwoStages::TwoStages(Moments moments, std::optional<Absorbed> absorbed, bool has_intercept,
                     Indices regressors, Indices exogenous)
    : moments_(std::move(moments)),
      absorbed_(std::move(absorbed)),
      has_intercept_(has_intercept),
      regressors_(std::move(regressors)),
      exogenous_(std::move(exogenous)) {
  if (moments_.targets != 1) refuse("instruments take one target. Fit each target alone");
  const Index d = length(regressors_);
  Indices endogenous, places;
  first_stage_ = Matrix::Zero(length(exogenous_), d);
  for (Index j = 0; j < d; ++j) {
    const auto found = std::find(exogenous_.begin(), exogenous_.end(), regressors_[j]);
    if (found != exogenous_.end()) {
      first_stage_(found - exogenous_.begin(), j) = 1;
      continue;
    }
    endogenous.push_back(regressors_[j]);
    places.push_back(j);
  }
  const Matrix none(moments_.columns(), 0);
  const MappedFit first = on_instruments(picks(endogenous, none), false);
  for (Index k = 0; k < length(places); ++k) first_stage_.col(places[k]) = first.posteriors[k].coef;
  Matrix map = model_map();
  map.leftCols(d) = product(picks(exogenous_, none), first_stage_);
  posterior_ = fit(map, d).posteriors[0];
  if (posterior_.has_intercept) {
    const Index y = moments_.features;
    posterior_.mean = {moments_.mean.origin(regressors_), moments_.mean.offset(regressors_)};
    posterior_.pass_through({moments_.mean.origin[y], moments_.mean.offset[y]});
  }
  const System left(mapped_moments(moments_, residual(), 0), has_intercept_ || absorbed_);
  posterior_.rss = square(left.y_norms[0]);
  if (!(posterior_.dof > 0)) refuse("there are too few rows for these instruments");
  posterior_.prior.noise = std::max(posterior_.rss / posterior_.dof, kSmallestSquare);
}

Matrix TwoStages::picks(const Indices& features, const Matrix& targets) const {
  if (targets.rows() != moments_.columns()) refuse("the weights do not match the moments");
  Matrix map = Matrix::Zero(moments_.columns(), length(features) + targets.cols());
  for (Index j = 0; j < length(features); ++j) {
    if (features[j] < 0 || features[j] >= moments_.features) refuse("there is no such feature");
    map(features[j], j) = 1;
  }
  map.rightCols(targets.cols()) = targets;
  return map;
}

Matrix TwoStages::model_map() const {
  return picks(regressors_, Vector::Unit(moments_.columns(), moments_.features));
}

MappedFit TwoStages::fit(const Matrix& map, Index features) const {
  const Moments moments = mapped_moments(moments_, map, features);
  const Priors flat{Prior::isotropic(features, 0), Priors::Plain::stated, std::nullopt};
  const std::vector<Priors> priors(size_t(moments.targets), flat);
  if (!absorbed_) return {fit_dense(System(moments, has_intercept_), priors), std::nullopt};
  Absorbed levels = absorbed_->mapped(map, features);
  std::vector<Posterior> posteriors = fit_within(levels, moments, priors);
  return {std::move(posteriors), std::move(levels)};
}

Moments TwoStages::moments() const {
  return mapped_moments(moments_, model_map(), length(regressors_));
}

std::optional<Absorbed> TwoStages::absorbed() const {
  if (!absorbed_) return std::nullopt;
  return absorbed_->mapped(model_map(), length(regressors_));
}

Vector TwoStages::residual() const {
  Vector weights = Vector::Unit(moments_.columns(), moments_.features);
  weights(regressors_) = -posterior_.coef;
  return weights;
}

MappedFit TwoStages::on_instruments(const Matrix& targets, bool first_is_residual) const {
  MappedFit found = fit(picks(exogenous_, targets), length(exogenous_));
  if (first_is_residual) {
    Posterior& of_residual = found.posteriors.at(0);
    of_residual.coef.setZero();
    of_residual.intercept = of_residual.level;
    of_residual.rss = posterior_.rss;
    of_residual.dof = posterior_.dof;
    of_residual.prior.noise = posterior_.prior.noise;
  }
  return found;
}

Posterior TwoStages::with_errors_of(const Posterior& of_residual) const {
  if (!of_residual.sandwich || of_residual.features() != length(exogenous_))
    refuse("the errors do not match the instruments");
  const Matrix basis = score_basis(posterior_), root = of_residual.precision->dense_root();
  const Matrix turn = transposed_product(product(root, product(first_stage_, basis)), root);
  const auto whitened = [&](const Matrix& given) {
    Matrix found = product(turn, given.bottomRows(turn.cols()));
    if (posterior_.has_intercept) found.row(0) = given.row(0) * std::sqrt(posterior_.weight);
    return found;
  };
  const auto [values, vectors] = symmetric_spectrum(row_gram(whitened(of_residual.sandwich.root)));
  Posterior robust =
      with_whitened_root(posterior_, vectors * values.cwiseMax(0.0).cwiseSqrt().asDiagonal());
  robust.sandwich.dof = of_residual.sandwich.dof;
  if (const Matrix& unknown = of_residual.sandwich.unknown; unknown.size() > 0) {
    robust.sandwich.unknown.resize(robust.features() + 1, unknown.cols());
    robust.sandwich.unknown << unknown.row(0), product(basis, whitened(unknown));
  }
  return robust;
}

}  // namespace bayeslin
