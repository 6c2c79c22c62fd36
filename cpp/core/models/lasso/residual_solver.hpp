// Coordinate descent on the residuals, for a working set too large for its Gram matrix. Conjugate
// gradients on the active set stand in for the Cholesky solve.
#pragma once

#include <utility>

#include "core/base/parallel.hpp"
#include "core/models/lasso/penalty.hpp"

namespace bayeslin {

// Columns is DenseColumns or SparseColumns.
template <class Columns>
class ResidualSolver {
 public:
  ResidualSolver(const Columns& columns, const Penalty& penalty, Vector& w)
      : columns_(columns),
        penalty_(penalty),
        w_(w),
        residual_(columns.residual(w)),
        gradient_(w.size()) {}

  // Improves w until the working set's gap is at most `gap`, or `rounds` are spent, or it stands
  // still. Returns the rounds used.
  Index solve(double gap, Index rounds) {
    double best_objective = kInfinity, best_gap = kInfinity;
    for (Index used = 1, idle = 0;; ++used) {
      for (int i = 0; i < kSweeps; ++i) sweep();
      polish();
      residual_ = columns_.residual(w_);
      for (Index j = 0; j < w_.size(); ++j) gradient_[j] = columns_.dot(j, residual_);
      const double rss = columns_.squared_norm(residual_),
                   objective = 0.5 * rss + penalty_.value(w_);
      const double reached = duality_gap(
          penalty_, w_, gradient_, rss, dual_scale(penalty_, w_, gradient_, gradient_rounding(w_)));
      idle = objective < best_objective || reached < best_gap ? 0 : idle + 1;
      best_objective = std::min(best_objective, objective);
      best_gap = std::min(best_gap, reached);
      if (reached <= gap || used >= rounds || idle == kMostIdleRounds) return used;
    }
  }

 private:
  // This many sweeps before each Newton step settle most of the signs.
  static constexpr int kSweeps = 3;
  static constexpr int kMostGradientSteps = 60;  // the signs will change again, so more are wasted
  static constexpr double kEnoughFall = 1e-6;    // in the squared slope, for the same reason
  static constexpr double kFlat = 1e-13;         // a curvature that is only rounding
  // A sweep does better than a smaller share of the Newton step than this.
  static constexpr double kShortestStep = 1e-4;

  void sweep() {
    poll_interrupt();
    for (Index j = 0; j < w_.size(); ++j) {
      const double moved = penalty_.minimiser(j, w_[j], columns_.dot(j, residual_));
      if (moved != w_[j]) columns_.add(j, w_[j] - moved, residual_);
      w_[j] = moved;
    }
  }

  // Returns an approximate step to the minimum for the present signs.
  Vector newton_step(const Indices& active) const {
    const Index size = length(active);
    const Vector l2 = penalty_.l2(active), scale = (1 + l2.array()).inverse();
    Vector slope(size), step = Vector::Zero(size), curved(size);
    for (Index k = 0; k < size; ++k) {
      const Index j = active[k];
      slope[k] = columns_.dot(j, residual_) - l2[k] * w_[j] - std::copysign(penalty_.l1[j], w_[j]);
    }
    Vector direction = scale.cwiseProduct(slope);
    double size_now = slope.dot(direction);
    const double enough = kEnoughFall * size_now;
    for (int i = 0; i < kMostGradientSteps && size_now > enough; ++i) {
      poll_interrupt();
      auto fit = columns_.zero();
      for (Index k = 0; k < size; ++k) columns_.add(active[k], direction[k], fit);
      for (Index k = 0; k < size; ++k)
        curved[k] = columns_.dot(active[k], fit) + l2[k] * direction[k];
      const double curvature = direction.dot(curved);
      if (!(curvature > kFlat * direction.squaredNorm())) break;
      step += (size_now / curvature) * direction;
      slope -= (size_now / curvature) * curved;
      const double size_before = std::exchange(size_now, slope.dot(scale.cwiseProduct(slope)));
      direction = scale.cwiseProduct(slope) + (size_now / size_before) * direction;
    }
    return step;
  }

  // Takes as much of the Newton step as helps, stopping each coefficient at zero.
  void polish() {
    Indices active;
    for (Index j = 0; j < w_.size(); ++j) {
      if (w_[j] != 0) active.push_back(j);
    }
    const Vector step = newton_step(active);
    const double before = 0.5 * columns_.squared_norm(residual_) + penalty_.value(w_);
    for (double fraction = 1; fraction > kShortestStep; fraction /= 3) {
      Vector trial = w_;
      for (Index k = 0; k < length(active); ++k) {
        const Index j = active[k];
        trial[j] += fraction * step[k];
        if (penalty_.has_corner(j) && (trial[j] > 0) != (w_[j] > 0)) trial[j] = 0;
      }
      const double after =
          0.5 * columns_.squared_norm(columns_.residual(trial)) + penalty_.value(trial);
      if (!(after <= before * (1 + 16 * kEpsilon))) continue;
      w_ = std::move(trial);
      return;
    }
  }

  const Columns& columns_;
  const Penalty& penalty_;
  Vector& w_;
  typename Columns::Residual residual_;
  Vector gradient_;
};

}  // namespace bayeslin
