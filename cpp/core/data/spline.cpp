#include "core/data/spline.hpp"

#include <algorithm>
#include <numeric>

#include "core/base/errors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// The matrices B = rootᵀroot and D of spline.hpp, with the knots' whole range as the unit of
// length.
struct Curvature {
  Vector ends, spacings;
  Matrix root, differences;
  Index skipped;  // knots before the first that has a row

  Curvature(const Vector& knots, double period) : skipped(period == 0) {
    const Index k = knots.size(), intervals = k - skipped, rows = k - 2 * skipped;
    if (k < 2 || k > Spline::kMostKnots)
      refuse("a spline needs from 2 to ", Spline::kMostKnots, " knots, but has ", k);
    ends.resize(intervals + 1);
    ends[intervals] = knots[0] + period;
    ends.head(k) = knots;
    const double range = ends[intervals] - ends[0];
    spacings = (ends.tail(intervals) - ends.head(intervals)) / range;
    constexpr double kLeastSpacing = 1e-13;
    if (!(period >= 0 && range > 0 && std::isfinite(range + 1 / (range * kLeastSpacing)) &&
          (spacings.array() > kLeastSpacing).all())) {
      refuse("the knots of a spline must be finite, rising, apart, and within one period");
    }
    root.setZero(rows, rows);
    differences.setZero(rows, k);
    for (Index i = 0; i < intervals; ++i) {
      const Index pair[] = {i, (i + 1) % k};
      for (const Index a : pair) {
        if (a < skipped || a - skipped >= rows) continue;
        for (const Index b : pair) {
          differences(a - skipped, b) += (a == b ? -1 : 1) / spacings[i];
          if (b >= skipped && b - skipped < rows)
            root(a - skipped, b - skipped) += spacings[i] / (a == b ? 3 : 6);
        }
      }
    }
    if (rows > 0) cholesky(root);  // B is diagonally dominant
  }
};

}  // namespace

Spline::Spline(const Vector& knots, double period, const Matrix& values)
    : period_(period), width_(values.cols()) {
  const Curvature curvature(knots, period);
  const Index k = knots.size(), intervals = curvature.spacings.size();
  if (values.rows() != k || width_ < 1 || width_ > k || !values.allFinite())
    refuse("the values of a spline do not match its knots");
  Matrix second = Matrix::Zero(k, width_);
  if (const Matrix& root = curvature.root; root.size() > 0) {
    second.middleRows(curvature.skipped, root.rows()) =
        solve_upper(root, solve_upper_transposed(root, product(curvature.differences, values)));
  }
  ends_ = curvature.ends;
  const Index padded = round_up(width_, kPadding);
  pieces_.setZero(4 * padded, intervals + 2);
  origins_ = scales_ = Vector(intervals + 2);
  for (Index i = 0; i < intervals; ++i) {
    origins_[i + 1] = ends_[i];
    scales_[i + 1] = 1 / (ends_[i + 1] - ends_[i]);
    const double sixth = square(curvature.spacings[i]) / 6;
    for (Index j = 0; j < width_; ++j) {
      const double left = sixth * second(i, j), right = sixth * second((i + 1) % k, j);
      const double slope = values((i + 1) % k, j) - values(i, j) - 2 * left - right;
      const double terms[] = {values(i, j), slope, 3 * left, right - left};
      for (Index p = 0; p < 4; ++p) pieces_(p * padded + j, i + 1) = terms[p];
      if (i == 0) {
        pieces_(j, 0) = values(0, j);
        pieces_(padded + j, 0) = slope;
      }
      if (i == intervals - 1) {
        pieces_(j, i + 2) = values((i + 1) % k, j);
        pieces_(padded + j, i + 2) = slope + 3 * (left + right);
      }
    }
  }
  origins_[0] = ends_[0];
  origins_[intervals + 1] = ends_[intervals];
  scales_[0] = scales_[1];
  scales_[intervals + 1] = scales_[intervals];
}

Spline Spline::derivative() const {
  Spline slopes = *this;
  const Index padded = padded_width();
  slopes.pieces_.bottomRows(padded).setZero();
  for (Index p = 1; p < 4; ++p) {
    slopes.pieces_.middleRows((p - 1) * padded, padded) =
        double(p) * pieces_.middleRows(p * padded, padded) * scales_.asDiagonal();
  }
  return slopes;
}

Matrix Spline::bends(const Vector& knots, double period) {
  const Curvature curvature(knots, period);
  const Index k = knots.size(), rows = curvature.root.rows(), count = k - 1 - curvature.skipped;
  if (count == 0) return Matrix(k, 0);
  // FᵀF is the roughness. Uneven knots scale F's rows wildly, and rotating them keeps the digits.
  const Matrix factor = solve_upper_transposed(curvature.root, curvature.differences);
  Matrix columns = Matrix::Zero(k, k);
  columns.leftCols(rows) = factor.transpose();
  const Spectrum spectrum = spectrum_of_gram(columns, kInfinity);
  const Matrix vectors = product(columns, spectrum.vectors);
  Indices order(static_cast<size_t>(k));
  std::iota(order.begin(), order.end(), Index(0));
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return spectrum.values[a] < spectrum.values[b]; });
  Matrix basis(k, count);
  for (Index j = 0; j < count; ++j) {
    const Index from = order[k - count + j];
    basis.col(j) = vectors.col(from) / std::copysign(spectrum.values[from], vectors(0, from));
  }
  // Rounding leaves a trace of the rough functions in the smooth ones, which this takes out.
  const Matrix bent = product(factor, basis), across = bent.transpose();
  const Matrix traces = product(across, bent).triangularView<Eigen::StrictlyLower>();
  basis -= product(basis, traces);
  return basis * (std::sqrt(double(k)) / basis.col(0).norm());
}

}  // namespace bayeslin
