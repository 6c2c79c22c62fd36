#include "core/models/ridge/iterative.hpp"

#include <utility>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

class RidgeIteration {
 public:
  RidgeIteration(const Data& data, bool fit_intercept)
      : x_(*data.x.sparse()), has_intercept_(fit_intercept) {
    if (data.weight) data.weights(0, x_.rows, (weights_ = Vector(x_.rows)).data());
  }

  // Computes the features' profile, and the right-hand side b for a target that is already centred.
  void pose(const Vector& y, double weight) {
    const Index d = x_.columns;
    const Matrix sums = add_up_rows(3, [&](Index i, double* out) {
      const double row_weight = weight_of(i), target = y[i];
      x_.for_each(i, [&](Index j, double value) {
        out[3 * j] += row_weight * value;
        out[3 * j + 1] += row_weight * value * value;
        out[3 * j + 2] += row_weight * value * target;
      });
      out[3 * d] += row_weight * target;
    });
    const Vector squares = sums.row(1).head(d), mean = sums.row(0).head(d) / weight;
    const Vector scatter = (squares - weight * mean.cwiseAbs2()).cwiseMax(0);
    profile = {weight, mean, (scatter / weight).cwiseSqrt()};
    mean_ = has_intercept_ ? mean : Vector(Vector::Zero(d));
    diagonal_ = has_intercept_ ? scatter : squares;
    squares_ = squares;
    right_ = sums.row(2).head(d).transpose() - sums(0, d) * mean_;
  }

  // Returns the estimated relative error of w, which is NaN or infinite for a failure.
  double solve(double alpha, double most_steps, double largest_error, Vector& w) const {
    constexpr double kProven = 1e-9, kEstimated = 1e-12;  // it stops at either relative error
    // Scaling wide rows would spread out the eigenvalues of their null space, which are all α.
    Vector scale = diagonal_.array() + alpha;
    const double cancelled = std::sqrt(std::max(squares_.cwiseQuotient(scale).maxCoeff(), 1.0));
    if (x_.columns > x_.rows) scale.setConstant(scale.maxCoeff());
    Vector residual = right_, direction = right_.cwiseQuotient(scale);
    double size = residual.dot(direction), inverse_norm = 0, norm = 1;
    w.setZero(x_.columns);
    if (!(size > kSmallestSquarable)) return right_.isZero(0) ? 0 : kInfinity;
    for (double step = 0; step < most_steps; ++step) {
      const Vector image = times(direction) + alpha * direction;
      const double curvature = direction.dot(image), stride = size / curvature;
      const double quotient = curvature / direction.cwiseAbs2().dot(scale);
      inverse_norm += 1 / quotient;
      norm = std::max(norm, quotient);
      const double error = kEpsilon * cancelled * norm * inverse_norm;
      if (!(quotient > 0 && error <= largest_error)) break;
      w += stride * direction;
      residual -= stride * image;
      const double before = std::exchange(size, residual.cwiseAbs2().cwiseQuotient(scale).sum());
      if (residual.norm() <= kProven * alpha * w.norm() &&
          size <= square(kEstimated / inverse_norm) * w.cwiseAbs2().dot(scale))
        return error + kEstimated;
      direction = residual.cwiseQuotient(scale) + size / before * direction;
    }
    return kInfinity;
  }

  Centre centre() const { return {mean_, Vector::Zero(x_.columns)}; }

  Profile profile;

 private:
  double weight_of(Index i) const { return weights_.size() > 0 ? weights_[i] : 1; }

  // Calls add(row, sums) for every row, and returns the totals. There are `height` sums for each
  // column of X, and for one extra column.
  template <class Add>
  Matrix add_up_rows(Index height, Add add) const {
    constexpr Index kEntriesInPart = 1 << 18;
    const Index parts = 1 + x_.non_zeros() / std::max(kEntriesInPart, 16 * x_.columns);
    const Index step = ceil_divide(x_.rows, parts);
    Matrix total = Matrix::Zero(height, x_.columns + 1);
    parallel_in_order(parts, 20 * double(x_.non_zeros()), [&](Index part) {
      auto sums = std::make_shared<Matrix>(Matrix::Zero(height, x_.columns + 1));
      double* const out = sums->data();
      for (Index i = part * step; i < std::min(x_.rows, (part + 1) * step); ++i) add(i, out);
      return [&total, sums] { total += *sums; };
    });
    poll_interrupt();
    return total;
  }

  // Returns ZᵀZ p.
  Vector times(const Vector& p) const {
    const Index d = x_.columns;
    const double at_mean = mean_.dot(p);
    const Matrix sums = add_up_rows(1, [&](Index i, double* out) {
      const double fitted = weight_of(i) * (x_.dot(i, p.data()) - at_mean);
      x_.for_each(i, [&](Index j, double value) { out[j] += fitted * value; });
      out[d] += fitted;
    });
    return Numbers(sums.data(), d) - sums(0, d) * mean_;
  }

  const Sparse& x_;
  bool has_intercept_;
  Vector weights_, mean_, diagonal_, squares_, right_;
};

// Returns roughly how many passes take as long as forming and solving the moments.
double steps_worth_moments(const Sparse& x) {
  const double entries = double(x.non_zeros() + x.rows), d = double(x.columns);
  return (10 * entries + 2 * square(entries) / double(x.rows) + d * d * (10 + d / 100)) / entries;
}

}  // namespace

std::optional<std::pair<RidgeFit, Profile>> iterate_ridge(const Data& data, bool fit_intercept,
                                                          const Vector& alphas,
                                                          bool affords_moments) {
  constexpr double kMostSteps = 20'000, kNearlyExact = 1e-11;
  const Sparse* const x = data.x.sparse();
  const Index d = data.x.columns(), targets = data.y.columns();
  if (!x || !x->by_rows || alphas.size() != targets) refuse("the rows do not suit an iteration");
  require_memory(double(d), double(targets + 10), 3, "Use fewer features");
  const Moments of_y = accumulate({Rows("X", data.rows()), data.y, data.weight}, true, true);
  if (of_y.weight == 0 || !(alphas.minCoeff() > 0)) return std::nullopt;
  const double steps = affords_moments ? steps_worth_moments(*x) / double(targets) : kMostSteps;
  const double largest_error = affords_moments ? kNearlyExact : Accuracy::kWorthSecondPass;

  RidgeIteration iteration(data, fit_intercept);
  RidgeFit fit{Matrix(d, targets), Vector(targets), {}};
  Matrix all(targets, data.rows());
  data.y.copy(0, data.rows(), all.data(), targets);
  Vector y, w;
  for (Index t = 0; t < targets; ++t) {
    const TwoDoubles y_mean =
        fit_intercept ? TwoDoubles{of_y.mean.origin[t], of_y.mean.offset[t]} : TwoDoubles{};
    y = (all.row(t).array() - y_mean.high) - y_mean.low;
    iteration.pose(y, of_y.weight);
    const double error = iteration.solve(alphas[t], steps, largest_error, w);
    if (!(error < kInfinity) || !iteration.profile.deviation.allFinite()) return std::nullopt;
    require_finite_coef(w);
    fit.accuracy.coef = std::max(fit.accuracy.coef, error);
    fit.coef.col(t) = w;
    fit.intercept[t] = intercept_through(iteration.centre(), y_mean, w);
  }
  if (const Scaling scaling = Scaling::of(data)) iteration.profile.weight = scaling.count;
  return std::pair(std::move(fit), std::move(iteration.profile));
}

}  // namespace bayeslin
