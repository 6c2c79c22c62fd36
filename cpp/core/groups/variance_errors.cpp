#include "core/groups/variance_errors.hpp"

#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin::hierarchical {
namespace {

// Returns a root of twice the inverse. It leaves out any direction in which the criterion is flat.
Matrix covariance_root(const Matrix& hessian) {
  constexpr double kFlat = 1e-8;
  if (hessian.size() == 0) return hessian;
  const Vector diagonal = hessian.diagonal();
  const Vector unscale = (diagonal.array() > 0).select(diagonal.array().rsqrt(), 0);
  const auto [values, vectors] =
      symmetric_spectrum(unscale.asDiagonal() * hessian * unscale.asDiagonal());
  const Index rank = (values.array() > kFlat).count();
  const Vector deviations = (2 / values.tail(rank).array()).sqrt();
  return unscale.asDiagonal() * vectors.rightCols(rank) * deviations.asDiagonal();
}

// Returns the change that a unit step in one entry of Δ makes, laid out as a column of `changes`.
Vector change_of_entry(const WhitenedDesign& design, const evidence::Criterion& criterion,
                       const evidence::Minimum& minimum, const Entry& entry, Index size) {
  const auto [b, i, j] = entry;
  const Shape& shape = minimum.evaluated[b];
  Vector change = Vector::Zero(size);
  if (b >= length(design.blocks)) {  // this scale is in proportion to 1 / σ
    change[0] = -2 / shape.scales[0];
    return change;
  }
  // Unless it is searched for, a learned σ² is Q / ν, and so follows the other variances.
  if (design.noise.is_learned && !criterion.searches_noise())
    change[0] = -2 * shape.scales[j] * minimum.evaluation.observed[b](i, j) / design.dof();

  const Shape& last = minimum.shapes[b];
  const Vector unscale = (last.scales.array() > 0).select(last.scales.cwiseInverse(), 0);
  const Matrix axes = unscale.asDiagonal() * transposed_product(last.basis, shape.basis);
  const Matrix half = shape.scales[j] * axes.col(i) * axes.col(j).transpose();
  const WhitenedDesign::Block& block = design.blocks[b];
  Index first = 1;
  for (Index t = 0; t < block.term; ++t) first += design.terms[t].size() * design.terms[t].size();
  const Index q = design.terms[block.term].size();
  Eigen::Map<Matrix> of_factor(&change[first], q, q);
  of_factor.block(block.first, block.first, block.size(), block.size()) = half + half.transpose();
  return change;
}

}  // namespace

VarianceErrors VarianceErrors::of(const WhitenedDesign& design,
                                  const evidence::Criterion& criterion,
                                  const evidence::Minimum& minimum, double noise_dof,
                                  bool is_exact) {
  const std::vector<Entry>& entries = criterion.entries();
  Indices open;
  for (Index k = 0; k < length(design.entries); ++k) {
    if (minimum.shapes[entries[k].term].scales[entries[k].column] > kRaisedScale) open.push_back(k);
  }
  if (criterion.searches_noise()) open.push_back(length(entries) - 1);

  Index size = 1;
  for (const WhitenedDesign::Term& term : design.terms) size += term.size() * term.size();
  Matrix rates(size, length(open));
  for (Index k = 0; k < length(open); ++k)
    rates.col(k) = change_of_entry(design, criterion, minimum, entries[open[k]], size);
  const Matrix root = covariance_root(evidence::hessian_at(criterion, minimum, open, is_exact));

  const bool is_profiled = design.noise.is_learned && !criterion.searches_noise();
  VarianceErrors errors{Matrix::Zero(size, root.cols() + is_profiled), {}};
  if (root.size() > 0) errors.changes.leftCols(root.cols()) = product(rates, root);
  if (is_profiled) errors.changes(0, root.cols()) = std::sqrt(2 / noise_dof);
  if (design.penalties.stated.any()) {
    const Vector strengths = criterion.stated_noise(minimum.shapes) * design.penalties.stated;
    errors.stated =
        gram(strengths.cwiseSqrt().asDiagonal() * design.penalty_rows.leftCols(design.fixed));
  }
  return errors;
}

}  // namespace bayeslin::hierarchical
