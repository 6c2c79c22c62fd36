// The parts that the three forms of X share, and the Gram form.
#include "core/models/lasso/designs.hpp"

#include "core/data/checks.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {

void ScaledColumns::find_inverse_norms() {
  summary.require_resolved_targets();
  for (Index j = 0; j < summary.x_norms.size(); ++j) {
    if (summary.x_norms[j] < kLargestValue) continue;
    refuse("the sum of squares of X, column ", j,
           ", would overflow. Rescale the data or the weights");
  }
  const auto norms = summary.x_norms.array();
  inverse_norms = (norms > summary.rounding().array().max(std::sqrt(kSmallestScatter)))
                      .select(norms.inverse(), 0);
}

Index ColumnsWithRows::read_targets(const Data& data, bool fit_intercept) {
  const Index count = data.y.rows();
  const Data of_targets{Rows("X", count), data.y, data.weight};
  summary = System(accumulate(of_targets, false, data.y.columns() > 1), fit_intercept);
  roots.resize(count);
  data.weights(0, count, roots.data());
  roots = roots.cwiseSqrt();
  targets = data.y.to_matrix().rowwise() - summary.y_mean.origin.transpose();
  targets = roots.asDiagonal() * (targets.rowwise() - summary.y_mean.offset.transpose());
  Index heaviest = 0;
  roots.maxCoeff(&heaviest);
  return heaviest;
}

GramColumns::GramColumns(System system) {
  gram_ = system.factored ? gram(system.x) : std::move(system.x);
  cross_ = system.factored ? transposed_product(system.x, system.y) : std::move(system.y);
  system.x = system.y = Matrix();
  summary = std::move(system);
  find_inverse_norms();
  gram_ = inverse_norms.asDiagonal() * gram_ * inverse_norms.asDiagonal();
}

void GramColumns::start(Index target) {
  target_cross_ = cross_.col(target).cwiseProduct(inverse_norms) * inverse_target_norm(target);
  features_.clear();
}

void GramColumns::load(const Indices& slots, const Indices& features) {
  for (Index k = 0; k < length(slots); ++k) {
    if (slots[k] == length(features_)) features_.emplace_back();
    features_[slots[k]] = features[k];
  }
}

void GramColumns::fill_gram(const Indices& slots, MatrixSpan gram) const {
  for (const Index slot : slots) gram.col(slot) = gram_.col(features_[slot])(features_);
}

double GramColumns::gradient(const Vector& w, Vector& out) const {
  Indices active;
  for (Index slot = 0; slot < w.size(); ++slot) {
    if (w[slot] != 0) active.push_back(slot);
  }
  Combination fit;
  for (const Index slot : active) fit.add(-w[slot], &gram_(0, features_[slot]));
  out = target_cross_;
  fit.add_to(out.data(), out.size());
  double rss = 1;
  for (const Index slot : active)
    rss -= w[slot] * (target_cross_[features_[slot]] + out[features_[slot]]);
  return std::max(rss, 0.0);
}

}  // namespace bayeslin
