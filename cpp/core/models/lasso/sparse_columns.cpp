#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/models/lasso/designs.hpp"

namespace bayeslin {
namespace {

template <class Task>
void for_columns(const Sparse& x, Task task) {
  constexpr Index kBatch = 4096;
  parallel_for(ceil_divide(x.columns, kBatch), 30.0 * double(x.non_zeros() + x.columns),
               [&](Index batch) {
                 for (Index j = batch * kBatch; j < std::min(x.columns, (batch + 1) * kBatch); ++j)
                   task(j);
               });
}

}  // namespace

SparseColumns::SparseColumns(const Data& data, bool fit_intercept) : x_(*data.x.sparse()) {
  const Sparse& x = x_;
  const Index anchor = read_targets(data, fit_intercept);
  summary.x_mean = Centre::zero(x.columns);
  summary.x_norms.resize(x.columns);
  for_columns(x, [&](Index j) {
    double sum = 0, squares = 0, largest = 0;
    x.for_each(j, [&](Index i, double value) {
      sum += square(roots[i]) * value;
      squares += square(roots[i] * value);
      largest = std::max(largest, std::abs(roots[i] * value));
    });
    const double mean = fit_intercept ? sum / summary.weight : 0;
    summary.x_mean.origin[j] = mean;
    summary.x_norms[j] = std::sqrt(std::max(0.0, squares - sum * mean));
    if (squares < kSmallestScatter) summary.x_norms[j] = largest;
    if (!is_mostly_mean(j)) return;
    // Measure the column again about one of its values, which makes a constant column exact.
    summary.x_mean.origin[j] = 0;
    x.for_each(j,
               [&](Index i, double value) { summary.x_mean.origin[j] += i == anchor ? value : 0; });
    summary.x_mean.offset[j] = centred_column(j).dot(roots) / summary.weight;
    summary.x_norms[j] = centred_column(j).stableNorm();
  });
  summary.x_mean.move(Vector::Zero(x.columns));
  find_inverse_norms();
}

// A column that is mostly its mean has few zeros, and centring it by correction terms would cancel
// digits.
bool SparseColumns::is_mostly_mean(Index feature) const {
  constexpr double kOverOneDigit = 16;
  return square(summary.x_mean.origin[feature]) * summary.weight >
         kOverOneDigit * square(summary.x_norms[feature]);
}

Vector SparseColumns::centred_column(Index feature) const {
  const double origin = summary.x_mean.origin[feature];
  Vector column = Vector::Constant(rows(), -origin);
  x_.for_each(feature, [&](Index i, double value) { column[i] = value - origin; });
  return (column.array() - summary.x_mean.offset[feature]) * roots.array();
}

void SparseColumns::start(Index target_index) {
  target = targets.col(target_index) * inverse_target_norm(target_index);
  slots_.clear();
}

void SparseColumns::load(const Indices& slots, const Indices& features) {
  for (Index k = 0; k < length(slots); ++k) {
    if (slots[k] == length(slots_)) slots_.emplace_back();
    slots_[slots[k]] = scaled_column(features[k]);
  }
}

SparseColumns::Column SparseColumns::scaled_column(Index feature) const {
  Column column;
  const auto put = [&](Index i, double value) {
    column.rows.push_back(static_cast<std::int32_t>(i));
    column.values.push_back(value * inverse_norms[feature]);
  };
  if (is_mostly_mean(feature)) {
    const Vector values = centred_column(feature);
    for (Index i = 0; i < rows(); ++i) put(i, values[i]);
  } else {
    x_.for_each(feature, [&](Index i, double value) { put(i, roots[i] * value); });
    column.along =
        summary.x_mean.origin[feature] * std::sqrt(summary.weight) * inverse_norms[feature];
  }
  return column;
}

double SparseColumns::dot(Index slot, const Residual& r) const {
  const Column& column = slots_[slot];
  double total = 0;
  for (Index k = 0; k < length(column.rows); ++k)
    total += column.values[k] * r.values[column.rows[k]];
  return total - column.along * r.along;
}

void SparseColumns::add(Index slot, double amount, Residual& r) const {
  const Column& column = slots_[slot];
  for (Index k = 0; k < length(column.rows); ++k)
    r.values[column.rows[k]] += amount * column.values[k];
  r.along += amount * column.along;
}

void SparseColumns::fill_gram(const Indices& slots, MatrixSpan gram) const {
  Residual scattered = zero();
  for (const Index slot : slots) {
    poll_interrupt();
    add(slot, 1, scattered);
    for (Index other = 0; other < length(slots_); ++other)
      gram(other, slot) = dot(other, scattered);
    add(slot, -1, scattered);
  }
}

SparseColumns::Residual SparseColumns::residual(const Vector& w) const {
  Residual r{target};
  for (Index slot = 0; slot < w.size(); ++slot) {
    if (w[slot] != 0) add(slot, -w[slot], r);
  }
  return r;
}

// Looking up a row costs more than its arithmetic, so Count residuals are kept side by side.
template <int Count>
void SparseColumns::write_gradients(const MatrixView& residuals, MatrixSpan out) const {
  using Several = Eigen::Matrix<double, Count, 1>;
  Eigen::Matrix<double, Count, Eigen::Dynamic> weighted(Count, rows());
  for (Index c = 0; c < Count; ++c)
    weighted.row(c) =
        residuals.col(std::min(c, residuals.cols() - 1)).cwiseProduct(roots).transpose();
  const Several totals = weighted.rowwise().sum();
  for_columns(x_, [&](Index j) {
    if (is_mostly_mean(j)) {
      out.row(j) = inverse_norms[j] * transposed_product(centred_column(j), residuals);
      return;
    }
    Several inner = Several::Zero();
    x_.for_each(j, [&](Index i, double value) { inner += value * weighted.col(i); });
    inner -= summary.x_mean.origin[j] * totals;
    for (Index c = 0; c < out.cols(); ++c) out(j, c) = inner[c] * inverse_norms[j];
  });
}

Vector SparseColumns::gradients(const MatrixView& ws, Matrix& out) const {
  constexpr int kAtOnce = 4;
  Matrix residuals(rows(), ws.cols());
  for (Index c = 0; c < ws.cols(); ++c) residuals.col(c) = centred(residual(ws.col(c)));
  out.resize(features(), ws.cols());
  for (Index c = 0; c < ws.cols(); c += kAtOnce) {
    const Index count = std::min<Index>(kAtOnce, ws.cols() - c);
    count == 1 ? write_gradients<1>(residuals.col(c), out.col(c))
               : write_gradients<kAtOnce>(residuals.middleCols(c, count), out.middleCols(c, count));
  }
  return residuals.colwise().squaredNorm();
}

double SparseColumns::gradient(const Vector& w, Vector& out) const {
  Matrix one;
  const double rss = gradients(w, one)[0];
  out = one;
  return rss;
}

}  // namespace bayeslin
