#include "core/solve/solve.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/qr.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin {
namespace {

// Under a penalty this large, it does not matter that a column varies too little to be squared.
constexpr double kHidingPenalty = 1e10 * kSmallestScatter;

// The estimate of the condition number can be this much too low.
constexpr double kConditionMargin = 10;

// A row may miss a dependence by this share of the column's norm, for each unit of √leverage, and
// still count as within the span of the data.
constexpr double kSlackPerLeverage = 1e-6;

// One solve, on columns scaled to unit norm with the penalty counted in.
class ScaledSolve {
 public:
  ScaledSolve(const System& system, const Prior& prior, Index first, Index count)
      : system_(system),
        prior_(prior),
        y_(system.y.middleCols(first, count)),
        y_norms_(system.y_norms.segment(first, count)),
        y_origin_(system.y_mean.origin.segment(first, count)),
        scale_(system.features()),
        rounding_(system.rounding()) {
    for (Index j = 0; j < size(); ++j) {
      if (prior.diagonal[j] < kHidingPenalty) system.require_resolved_feature(j);
      const double norm = std::hypot(system.x_norms[j], std::sqrt(prior.diagonal[j]));
      scale_[j] = norm > 0 ? norm : 1;
      // A coefficient with a penalty is determined by its prior, whatever the rounding error in its
      // column.
      rounding_[j] = prior.is_diagonal() && prior.diagonal[j] > 0 ? 0 : rounding_[j] / scale_[j];
    }
  }

  Solution run(bool may_drop) {
    system_.factored ? factor_rows(may_drop) : factor_gram();
    const Matrix basic = solve_upper(found_.root, found_.rotated);
    Solution solution;
    solution.error = kEpsilon * (system_.factored ? condition_ : square(condition_));
    if (!system_.factored) solution.error = std::max(solution.error, error_from_rank(basic));
    solution.precision = precision();
    const Precision& precision = *solution.precision;
    solution.coef = kept_scale().cwiseInverse().asDiagonal() * basic;
    require_finite_coef(solution.coef);
    measure_residuals(basic, solution);
    if (const auto* deficient = precision.deficient()) {
      solution.coef =
          least_norm(deficient->kept, deficient->dropped, deficient->dependence, solution.coef);
    }
    return solution;
  }

 private:
  Index size() const { return scale_.size(); }
  auto unscale() const { return scale_.cwiseInverse().asDiagonal(); }
  Vector kept_scale() const {
    return found_.dropped.empty() ? scale_ : Vector(scale_(found_.kept));
  }

  double condition_of_root() const {
    return inverse_norm(found_.root, Vector::Ones(found_.root.cols()));
  }
  bool is_clearly_full_rank(double noise) {
    if (size() == 0) return true;
    condition_ = condition_of_root();
    return kConditionMargin * condition_ * (noise + rounding_.maxCoeff()) < 1;
  }

  // If nothing is dropped, the columns go back to their original order.
  void keep_pivoted(RankReveal pivoted) {
    if (pivoted.dropped.empty()) {
      const Index count = y_.cols();
      Matrix rows(size(), size() + count), root = Matrix::Zero(size() + 1, size() + count);
      rows(Eigen::seqN(0, size()), pivoted.kept) = pivoted.root;
      rows.rightCols(count) = pivoted.rotated;
      absorb_rows(root, rows);
      pivoted.root = root.topLeftCorner(size(), size());
      pivoted.rotated = root.topRightCorner(size(), count);
    }
    found_ = std::move(pivoted);
    condition_ = condition_of_root();
  }

  Matrix scaled_gram() const {
    Matrix matrix = unscale() * system_.x * unscale();
    if (prior_.is_diagonal()) {
      matrix.diagonal() += (unscale() * prior_.diagonal.cwiseSqrt()).cwiseAbs2();
    } else {
      matrix += gram(prior_.root * unscale());
    }
    return matrix;
  }

  void factor_gram() {
    found_.root = scaled_gram();
    if (cholesky(found_.root) && is_clearly_full_rank(kCholeskyNoise)) {
      found_.rotated = solve_upper_transposed(found_.root, unscale() * y_);
    } else {
      keep_pivoted(reveal_by_cholesky(scaled_gram(), unscale() * y_, rounding_));
    }
  }

  void factor_rows(bool may_drop) {
    if (system_.is_wide() && prior_.rank() == 0) {
      return keep_pivoted(reveal_by_reflections(system_.x * unscale(), y_, rounding_));
    }
    const Index all = size() + y_.cols();
    require_memory(double(size()), double(all), 4);
    Matrix root = Matrix::Zero(size() + 1, all);
    if (prior_.is_diagonal()) {
      root.diagonal().head(size()) = unscale() * prior_.diagonal.cwiseSqrt();
    } else {
      Matrix rows = Matrix::Zero(prior_.root.rows(), all);
      rows.leftCols(size()) = prior_.root * unscale();
      absorb_rows(root, rows);
    }
    Matrix rows(y_.rows(), all);
    rows << system_.x * unscale(), y_;
    absorb_rows(root, rows);
    found_.root = root.topLeftCorner(size(), size());
    found_.rotated = root.topRightCorner(size(), y_.cols());
    if (is_clearly_full_rank(kReflectionNoise) || !may_drop) return;
    keep_pivoted(reveal_by_reflections(found_.root, found_.rotated, rounding_));
  }

  // Estimates the error from having dropped columns that may not be redundant. Cross-products
  // cannot tell copies from columns 1e-8 apart. But a difference that matters is correlated with
  // the residual, and that shows at first order.
  double error_from_rank(const Matrix& basic) const {
    double rank_error = 0;
    for (Index i = 0; i < length(found_.dropped); ++i) {
      const Index j = found_.dropped[i];
      if (system_.x_norms[j] == 0) continue;
      const auto shares = found_.dependence.col(i);
      const Vector weights = shares.cwiseQuotient(kept_scale());
      const double noise = (16 * kEpsilon + rounding_[j]) * (1 + shares.norm()) +
                           rounding_(found_.kept).dot(shares.cwiseAbs());
      for (Index t = 0; t < y_.cols(); ++t) {
        const double left = y_(j, t) / scale_[j] - weights.dot(y_.col(t)(found_.kept));
        const bool matters = std::abs(left) > noise * (y_norms_[t] + basic.col(t).stableNorm());
        rank_error = std::max(rank_error, matters ? 1 : std::sqrt(kEpsilon));
      }
    }
    return rank_error;
  }

  std::shared_ptr<Precision> precision() const {
    auto result = std::make_shared<Precision>();
    const Vector kept = kept_scale(), dropped = scale_(found_.dropped);
    result->root = found_.root * kept.asDiagonal();
    if (found_.dropped.empty()) return result;
    auto& deficient = result->form.emplace<Precision::Deficient>();
    deficient.kept = found_.kept;
    deficient.dropped = found_.dropped;
    deficient.dependence =
        kept.cwiseInverse().asDiagonal() * found_.dependence * dropped.asDiagonal();
    const Vector means = system_.x_mean.origin.cwiseAbs(), kept_means = means(found_.kept);
    deficient.slack = means(found_.dropped);
    for (Index i = 0; i < dropped.size(); ++i) {
      deficient.slack[i] += deficient.dependence.col(i).cwiseAbs().dot(kept_means);
    }
    deficient.slack *= 8 * kEpsilon;
    deficient.slack_per_leverage = kSlackPerLeverage * system_.x_norms(found_.dropped);
    return result;
  }

  void measure_residuals(const Matrix& basic, Solution& solution) const {
    solution.rss = solution.penalty = solution.noise_error = Vector::Zero(y_.cols());
    Vector w = Vector::Zero(size());
    for (Index t = 0; t < y_.cols(); ++t) {
      if (found_.dropped.empty()) {
        w = solution.coef.col(t);
      } else {
        w(found_.kept) = solution.coef.col(t);
      }
      solution.penalty[t] = prior_.quadratic(w);
      const double size_of_terms = std::hypot(y_norms_[t], basic.col(t).stableNorm());
      double rss, rounding;
      if (system_.factored) {
        rss = (y_.col(t) - system_.x * w).squaredNorm();
        rounding = square(kEpsilon * size_of_terms);
      } else {
        rss = square(y_norms_[t]) - found_.rotated.col(t).squaredNorm() - solution.penalty[t];
        rounding = 4 * kEpsilon * square(size_of_terms);
        if (rounding > 0) solution.noise_error[t] = rounding / std::max(rss, rounding);
      }
      if (y_norms_[t] == 0) {
        rounding = system_.weight * square(kEpsilon * (y_origin_[t] == 0 ? 1 : y_origin_[t]));
      }
      solution.rss[t] = std::max({rss, rounding, kSmallestSquare});
    }
  }

  const System& system_;
  const Prior& prior_;
  const Matrix y_;
  const Vector y_norms_, y_origin_;
  Vector scale_, rounding_;
  RankReveal found_;
  double condition_ = 1;
};

}  // namespace

void require_finite_coef(const MatrixView& coef) {
  if (coef.allFinite()) return;
  refuse("the coefficients overflow: y is too large for the scale of X. Rescale the data");
}

const Solver::Subspace& Solver::subspace(const Vector& scale) {
  if (subspace_) {
    const Vector ratio = scale.cwiseQuotient(subspace_->scale);
    if (ratio.maxCoeff() <= ratio.minCoeff() * (1 + 16 * kEpsilon)) return *subspace_;
    subspace_.reset();
  }
  // Any multiple of the scale will do. This one keeps the scaled rows far from overflow.
  const double largest = system_.x_norms.cwiseQuotient(scale).maxCoeff();
  const Vector chosen = scale * (largest > 0 ? largest : 1);
  if (!chosen.allFinite() || !(chosen.array() > 0).all()) {
    refuse("the prior and the features differ too much in scale. Rescale the data");
  }
  ThinQr qr = thin_qr(chosen.cwiseInverse().asDiagonal() * system_.x.transpose());
  System small;
  small.factored = true;
  small.has_intercept = system_.has_intercept;
  small.weight = system_.weight;
  small.scaling = system_.scaling;
  small.x = qr.root.transpose();
  small.x_norms = column_norms(small.x);
  small.x_mean = Centre::zero(small.features());
  small.y = system_.y;
  small.y_norms = system_.y_norms;
  small.y_mean = system_.y_mean;
  return subspace_.emplace(Subspace{chosen, std::move(qr.basis), std::move(small)});
}

Solution Solver::solve(const Prior& prior, Index first, Index count) {
  if (prior.size() != system_.features()) refuse("the prior does not match the features");
  if (!system_.is_wide() || !prior.is_diagonal() || prior.rank() < prior.size()) {
    return ScaledSolve(system_, prior, first, count).run(true);
  }
  const Subspace& space = subspace(prior.diagonal.cwiseSqrt());
  const double penalty = square(std::sqrt(prior.diagonal[0]) / space.scale[0]);
  if (!(penalty > kSmallestSquare / kEpsilon && penalty < kLargestSquare)) {
    refuse("the prior and the features differ too much in scale. Rescale the data");
  }
  const Prior isotropic = Prior::isotropic(space.system.features(), penalty);
  Solution solution = ScaledSolve(space.system, isotropic, first, count).run(false);
  solution.coef = space.scale.cwiseInverse().asDiagonal() * product(space.basis, solution.coef);
  require_finite_coef(solution.coef);
  // Rows that repeat leave directions of pure rounding, which scaled columns would hide.
  solution.error = std::max(solution.error, kEpsilon / std::sqrt(penalty));
  solution.precision->form = Precision::Subspace{space.scale, space.basis, penalty};
  return solution;
}

}  // namespace bayeslin
