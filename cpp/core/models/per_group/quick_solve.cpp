#include "core/models/per_group/quick_solve.hpp"

namespace bayeslin {
namespace {

// A separate fit asks for precise moments beyond these limits. The first is for the coefficients,
// and the second for the noise.
constexpr double kQuickCondition = 1e-11 / kEpsilon, kQuickNoiseError = 1e-8;
// These limits are far enough inside the range of float64 that a product of a few values stays in
// range.
constexpr double kLeastQuickSquares = 1e-100, kMostQuickSquares = 1e100;

double short_dot(const double* a, const double* b, Index count) {
  double sum = 0;
  for (Index k = 0; k < count; ++k) sum += a[k] * b[k];
  return sum;
}

// Computes row i of the inverse of a lower triangle, from the triangle's row i and the inverse's
// earlier rows.
template <class Square>
void invert_row(const double* row, Index i, Square& inverse) {
  const double pivot = inverse[i][i] = 1 / row[i];
  for (Index j = 0; j < i; ++j) {
    double sum = 0;
    for (Index k = j; k < i; ++k) sum += row[k] * inverse[k][j];
    inverse[i][j] = -pivot * sum;
  }
}

// These replace v by its product with a lower triangle, or with the transpose.
template <class Square>
void times_lower(const Square& lower, Index size, double* v) {
  for (Index i = size - 1; i >= 0; --i) v[i] = short_dot(lower[i], v, i + 1);
}

template <class Square>
void times_lower_transposed(const Square& lower, Index size, double* v) {
  for (Index j = 0; j < size; ++j) {
    v[j] *= lower[j][j];
    for (Index i = j + 1; i < size; ++i) v[j] += lower[i][j] * v[i];
  }
}

}  // namespace

// Returns the product of two columns of the moments. Without an intercept, their means are added
// back.
double QuickSolve::product(Index i, Index j) const {
  const double about_mean = group_.second_moment(i, j);
  return centres_ ? about_mean
                  : about_mean + group_.weight() * group_.origin()[i] * group_.origin()[j];
}

bool QuickSolve::scale_columns() {
  // A variance above this share of the mean's square leaves the spread seven digits.
  constexpr double kAboveRounding = 1e-18;
  live_ = 0;
  for (Index j = 0; j < length(columns_); ++j) {
    const Index column = columns_[j];
    const double mean = group_.origin()[column], squares = product(column, column);
    scale_[j] = 0;
    if (squares == 0 && (centres_ || mean == 0)) continue;
    if (!(squares > std::max(kLeastQuickSquares, kAboveRounding * group_.weight() * square(mean)) &&
          squares + penalty_ < kMostQuickSquares))
      return false;
    scale_[j] = 1 / std::sqrt(squares + penalty_);
    order_[live_++] = j;
  }
  return true;
}

bool QuickSolve::factor() {
  rank_ = penalty_ > 0 ? live_ : std::min(live_, Index(group_.rows()) - centres_);
  double left[kMostFeatures];
  std::fill_n(left, live_, 1.0);
  condition_ = 0;  // the trace of the inverse, which bounds its norm
  for (Index r = 0; r < rank_; ++r) {
    if (const Index best = rank_ < live_ ? std::max_element(left + r, left + live_) - left : r;
        best != r) {
      std::swap(order_[r], order_[best]);
      std::swap(left[r], left[best]);
      std::swap_ranges(lower_[r], lower_[r] + r, lower_[best]);
    }
    if (!(left[r] * kQuickCondition > 1)) return false;
    lower_[r][r] = std::sqrt(left[r]);
    invert_row(lower_[r], r, inverse_);
    condition_ += short_dot(inverse_[r], inverse_[r], r + 1);
    for (Index i = r + 1; i < live_; ++i) {
      const Index a = order_[r], b = order_[i];
      const double entry = product(columns_[a], columns_[b]) * scale_[a] * scale_[b];
      lower_[i][r] = (entry - short_dot(lower_[i], lower_[r], r)) * inverse_[r][r];
      left[i] -= square(lower_[i][r]);
    }
  }
  return condition_ < kQuickCondition;
}

// The norm to be minimised is in the data's units, so L is scaled back to those.
bool QuickSolve::factor_for_least_norm() {
  for (Index i = 0; i < live_; ++i) {
    for (Index r = 0; r < rank_; ++r) lower_[i][r] = r > i ? 0 : lower_[i][r] / scale_[order_[i]];
  }
  double row[kMostFeatures], squares[kMostFeatures], condition = 0;
  for (Index r = 0; r < rank_; ++r) {
    for (Index k = 0; k <= r; ++k) {
      row[k] = 0;
      for (Index i = r; i < live_; ++i) row[k] += lower_[i][r] * lower_[i][k];
    }
    squares[r] = row[r];
    times_lower(short_inverse_, r, row);
    const double left = row[r] - short_dot(row, row, r);
    if (!(left * kQuickCondition > squares[r])) return false;
    row[r] = std::sqrt(left);
    invert_row(row, r, short_inverse_);
    for (Index k = 0; k <= r; ++k) condition += square(short_inverse_[r][k]) * squares[k];
  }
  return condition < kQuickCondition;
}

bool QuickSolve::solve(Index target, double* out) const {
  const Index y = first_target_ + target, d = length(columns_);
  const double squares = product(y, y);
  if (squares != 0 && !(squares > kLeastQuickSquares && squares < kMostQuickSquares)) return false;
  double z[kMostFeatures];
  for (Index r = 0; r < rank_; ++r) z[r] = product(columns_[order_[r]], y) * scale_[order_[r]];
  times_lower(inverse_, rank_, z);
  const double rss = squares - short_dot(z, z, rank_);
  std::fill_n(out, d + 1, 0.0);
  double terms = squares;
  if (rank_ < live_) {
    times_lower(short_inverse_, rank_, z);
    times_lower_transposed(short_inverse_, rank_, z);
    for (Index i = 0; i < live_; ++i) out[order_[i]] = short_dot(lower_[i], z, rank_);
  } else {
    times_lower_transposed(inverse_, rank_, z);
    terms += short_dot(z, z, rank_);
    for (Index r = 0; r < rank_; ++r) out[order_[r]] = z[r] * scale_[order_[r]];
  }
  const bool learns_noise = penalty_ == 0 && group_.weight() > double(rank_ + centres_);
  if (learns_noise && rss * kQuickNoiseError < 4 * kEpsilon * terms) return false;
  if (!centres_) return true;
  TwoDoubles intercept{group_.origin()[y], group_.offset()[y]};
  for (Index j = 0; j < d; ++j) {
    add_product(intercept.high, intercept.low, -out[j], group_.origin()[columns_[j]],
                group_.offset()[columns_[j]]);
  }
  out[d] = intercept.high + intercept.low;
  return std::isfinite(out[d]);
}

bool QuickSolve::run(GroupView group, double* out) {
  group_ = group;
  if (!scale_columns() || !factor() || (rank_ < live_ && !factor_for_least_norm())) return false;
  for (Index t = 0; first_target_ + t < group.columns; ++t) {
    if (!solve(t, out + t * (length(columns_) + 1))) return false;
  }
  return true;
}

}  // namespace bayeslin
