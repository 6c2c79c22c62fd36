#include "core/solve/sweep.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

UnitColumns::UnitColumns(const System& whole, Indices chosen)
    : system(whole), features(std::move(chosen)), norms(size()) {
  for (Index j = 0; j < size(); ++j) {
    system.require_resolved_feature(features[j]);
    norms[j] = system.x_norms[features[j]] > 0 ? system.x_norms[features[j]] : 1;
  }
  if (system.factored) {
    rows.resize(system.x.rows(), size());
    for (Index j = 0; j < size(); ++j) rows.col(j) = system.x.col(features[j]) / norms[j];
    if (rows.rows() >= size() && size() > 0) products = gram(rows);
    return;
  }
  products.resize(size(), size());
  for (Index j = 0; j < size(); ++j) {
    for (Index i = 0; i < size(); ++i)
      products(i, j) = system.x(features[i], features[j]) / (norms[i] * norms[j]);
  }
}

double UnitColumns::product_of(Index i, Index j) const {
  return products.size() > 0 ? products(i, j) : dot(&rows(0, i), &rows(0, j), rows.rows());
}

Vector UnitColumns::products_with(Index j) const {
  if (products.size() > 0) return products.col(j);
  return transposed_product(rows, rows.col(j));
}

Sweep::Sweep(const UnitColumns& columns, Index target) : columns_(columns), cross_(size()) {
  const System& system = columns.system;
  const double norm = system.y_norms[target] > 0 ? system.y_norms[target] : 1;
  if (system.factored) y_ = system.y.col(target) / norm;
  for (Index j = 0; j < size(); ++j) {
    cross_[j] = system.factored ? dot(&columns.rows(0, j), y_.data(), y_.size())
                                : system.y(columns.features[j], target) / norm / columns.norms[j];
  }
  restart(Vector::Constant(size(), kInfinity));
}

double Sweep::entry(Index i, Index j) const {
  if (i > j) std::swap(i, j);
  if (j == size()) return i == j ? objective_ : target_[i];
  if (i == j) return diagonal_[j];
  if (has(i) || has(j)) return has(i) ? rows_[slots_[i]][j] : rows_[slots_[j]][i];
  double value = columns_.product_of(i, j);
  for (Index k = 0; k < length(members_); ++k)
    value -= rows_[k][i] * columns_.product_of(members_[k], j);
  return value;
}

void Sweep::set_penalty(Index j, double penalty) {
  // M grows by factor c cᵀ, where c is its column j, which itself becomes c times `stretch`.
  Vector c = has(j) ? rows_[slots_[j]] : columns_.products_with(j);
  double factor, stretch, new_diagonal;
  if (!has(j)) {
    Vector shares(length(members_));
    for (Index k = 0; k < shares.size(); ++k) shares[k] = c[members_[k]];
    for (Index k = 0; k < shares.size(); ++k)
      add_multiple(-shares[k], rows_[k].data(), size(), c.data());
    for (Index k = 0; k < shares.size(); ++k) c[members_[k]] = rows_[k][j];
    stretch = 1 / (diagonal_[j] + penalty);
    factor = new_diagonal = -stretch;
    slots_[j] = length(members_);
    members_.push_back(j);
    rows_.emplace_back();
  } else if (const double variance = -diagonal_[j]; penalty < kInfinity) {
    stretch = 1 / (1 + (penalty - penalties_[j]) * variance);
    factor = (penalty - penalties_[j]) * stretch;
    new_diagonal = -variance * stretch;
  } else {
    factor = stretch = 1 / variance;
    new_diagonal = stretch - penalties_[j];
    rows_[slots_[j]].swap(rows_.back());
    members_[slots_[j]] = members_.back();
    slots_[members_.back()] = slots_[j];
    slots_[j] = -1;
    members_.pop_back();
    rows_.pop_back();
  }
  growth_ += std::max(-new_diagonal, -diagonal_[j]);
  penalties_[j] = penalty;

  for (Index k = 0; k < length(members_); ++k) {
    if (members_[k] == j) continue;
    add_multiple(factor * c[members_[k]], c.data(), size(), rows_[k].data());
    rows_[k][j] = stretch * c[members_[k]];
  }
  const double with_y = target_[j];
  add_multiple(factor * with_y, c.data(), size(), target_.data());
  add_products(factor, c.data(), c.data(), size(), diagonal_.data());
  objective_ += factor * with_y * with_y;
  target_[j] = stretch * with_y;
  diagonal_[j] = new_diagonal;
  if (!has(j)) return;
  c *= stretch;
  c[j] = new_diagonal;
  rows_[slots_[j]] = std::move(c);
}

double Sweep::restart(Vector penalties) {
  members_.clear();
  rows_.clear();
  slots_.assign(size_t(size()), -1);
  penalties_ = Vector::Constant(size(), kInfinity);
  diagonal_.resize(size());
  for (Index j = 0; j < size(); ++j) diagonal_[j] = columns_.product_of(j, j);
  target_ = cross_;
  objective_ = 1;
  growth_ = 0;
  double log_det = 0;
  for (Index j = 0; j < size(); ++j) {
    if (penalties[j] == kInfinity) continue;
    poll_interrupt();
    if (!(diagonal_[j] + penalties[j] > 0)) return std::numeric_limits<double>::quiet_NaN();
    log_det += std::log(diagonal_[j] + penalties[j]);
    set_penalty(j, penalties[j]);
  }
  if (y_.size() > 0 && !members_.empty()) refine_target();
  return log_det;
}

// Takes one step of iterative refinement, from the residuals themselves.
void Sweep::refine_target() {
  Vector residuals = y_, gradient(length(members_));
  for (const Index j : members_)
    add_multiple(-target_[j], &columns_.rows(0, j), y_.size(), residuals.data());
  Vector refined = transposed_product(columns_.rows, residuals);
  objective_ = residuals.squaredNorm();
  for (Index k = 0; k < gradient.size(); ++k) {
    const Index j = members_[k];
    objective_ += penalties_[j] * square(target_[j]);
    gradient[k] = refined[j] - penalties_[j] * target_[j];
    refined[j] = target_[j];
  }
  for (Index k = 0; k < gradient.size(); ++k)
    add_multiple(-gradient[k], rows_[k].data(), size(), refined.data());
  for (Index k = 0; k < gradient.size(); ++k)
    objective_ -= gradient[k] * (refined[members_[k]] - target_[members_[k]]);
  target_ = std::move(refined);
}

bool Sweep::has_drifted() const {
  constexpr double kBearableGrowth = 4000;  // times ε, about 1e-12
  return growth_ > kBearableGrowth + 20 * growth_at_start_;
}

}  // namespace bayeslin
