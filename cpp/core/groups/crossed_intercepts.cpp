// With crossed factors whose intercepts alone vary, the criterion needs only the sums of each level
// and the weight of each combination of levels. So nothing here has a row for each cell.
//
// The effects u have the precision H of solve/crossed.hpp, whose ridge R is 1 / λ² for a factor of
// deviation λσ. Fitting the columns on the levels gives B = H⁻¹Zᵀ[X, y], and ZᵀV⁻¹[X, y] is RB.
// Every formula is arranged so that it keeps its digits when a ridge is huge.
#include "core/groups/solver.hpp"
#include "core/groups/variance_errors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

// Vectors over all the levels. Each has a column for each level, and is padded to whole vectors.
struct ByLevel {
  Matrix first, places;

  MatrixView of_factor(const CrossTable& table, Index f) const {
    if (f == 0) return first;
    return places.middleCols(table.first_place(f), table.sizes[f]);
  }
};

class CrossedIntercepts {
 public:
  // `tolerance` is the relative error of the fits on the levels.
  CrossedIntercepts(const WhitenedDesign& design, const Shapes& shapes, const Matrix& penalty_rows,
                    double tolerance)
      : design_(design),
        crossing_(*design.crossing),
        table_(crossing_.table),
        p_(design.fixed),
        unit_(square(design.terms[0].map(0, 0))),
        equations_{table_, crossing_.first_weights, crossing_.place_weights, ridges_of(shapes)},
        pivots_(crossing_.first_weights.array() + equations_.ridges[0]) {
    if (crossing_.is_estimated()) {
      solver_.emplace(equations_);
    } else {
      inverse_.emplace(equations_, true);
      if (inverse_->rank() + table_.factors() - 1 < table_.all_places()) return;
    }
    Matrix root = fit_columns(tolerance) + gram(penalty_rows);
    if (!cholesky(root)) return;
    traces_ = solver_ ? probed_traces(equations_, *solver_) : inverse_->traces();
    log_det_ =
        traces_.log_det + (crossing_.first_weights / equations_.ridges[0]).array().log1p().sum();
    for (Index j = 0; j < p_ && design.restricted; ++j) log_det_ += 2 * std::log(root(j, j));
    residual_ = square(root(p_, p_));
    whitener_ = invert_upper(root.topLeftCorner(p_, p_));
    coef_ = whitener_ * root.col(p_).head(p_);
    covariance_ = row_gram(whitener_);
    Vector to_residual = Vector::Unit(fits_.first.rows(), p_);
    to_residual.head(p_) = -coef_;
    effects_ = {transposed_product(to_residual, fits_.first),
                transposed_product(to_residual, fits_.places)};
  }

  Derivatives differentiate() {
    if (log_det_ == kInfinity) return {};
    const Index count = table_.factors();
    Derivatives found{log_det_, residual_, coef_, covariance_, {}, {}, {}, {}, traces_.error};
    found.expected = found.observed = std::vector<Matrix>(count, Matrix::Zero(1, 1));
    Matrix links(p_, count);  // XᵀV⁻¹w
    for (Index f = 0; f < count; ++f) {
      const double ridge = equations_.ridges[f];
      const Vector scores = ridge * effects_.of_factor(table_, f).transpose();
      const Index t = crossing_.order[f];
      found.expected[t](0, 0) = unit_ * ridge * decided(f, design_.restricted);
      found.observed[t](0, 0) = unit_ * scores.squaredNorm();
      links.col(t) = unit_ * ridge * product(fits_.of_factor(table_, f).topRows(p_), scores);
    }
    const Matrix whitened = transposed_product(whitener_, links);
    found.information = information_given_coef() - gram(whitened);
    found.shifts = product(whitener_, whitened);
    return found;
  }

  Estimates estimate() const {
    if (log_det_ == kInfinity) return {};
    const Index count = table_.sizes[0] + table_.all_places() - (table_.factors() - 1);
    Estimates found{log_det_, residual_, Indices(table_.factors()), Vector(count + p_), {}, {}};
    found.mean.tail(p_) = coef_;
    found.ridges = equations_.ridges;
    Arrow& arrow = found.covariance;
    arrow = {p_, Indices(count + 1), {}, Vector(count * (1 + p_)), covariance_};
    Eigen::Map<Matrix> rows(arrow.values.data(), 1 + p_, count);
    for (Index f = 0, first = 0; f < table_.factors(); first += table_.sizes[f++]) {
      const Index size = table_.sizes[f];
      const double unscale = std::sqrt(equations_.ridges[f]);
      found.firsts[crossing_.order[f]] = first;
      found.mean.segment(first, size) = unscale * effects_.of_factor(table_, f).transpose();
      rows.row(0).segment(first, size).setConstant(1 - decided(f, true) / double(size));
      rows.block(1, first, p_, size) =
          -unscale * product(covariance_, fits_.of_factor(table_, f).topRows(p_));
    }
    return found;
  }

 private:
  Vector ridges_of(const Shapes& shapes) const {
    Vector ridges(table_.factors());
    for (Index f = 0; f < ridges.size(); ++f)
      ridges[f] =
          1 / (unit_ * square(std::max(shapes[crossing_.order[f]].scales[0], kRaisedScale)));
    return ridges;
  }

  // Returns S⁻¹ right, and leaves the residual in `right`.
  Matrix solve(Matrix& right, double tolerance) {
    if (inverse_) {
      Matrix solved = product(right, inverse_->of_places());
      right.setZero();
      return solved;
    }
    Matrix solved = Matrix::Zero(right.rows(), right.cols());
    if (!solver_->solve(right, tolerance * solver_->norms(right), solved))
      refuse("the groups' effects do not converge, because very few rows link their levels");
    return solved;
  }

  // Sets B, and returns [X, y]ᵀV⁻¹[X, y]. An error in B changes that only to second order.
  Matrix fit_columns(double tolerance) {
    const Index size = p_ + 1, width = round_up(size, kPerCacheLine);
    const auto rows = design_.rows.leftCols(size);  // a level's means, times the root of its weight
    fits_.first.setZero(width, table_.sizes[0]);
    fits_.first.topRows(size) =
        rows.transpose() * crossing_.first_weights.cwiseSqrt().cwiseQuotient(pivots_).asDiagonal();
    Matrix right;
    equations_.sweep(Matrix::Zero(width, table_.all_places()), fits_.first, &right, nullptr);
    right.topRows(size) = design_.place_sums - right.topRows(size);
    Matrix residual = right, means(width, table_.sizes[0]);
    fits_.places = solve(residual, tolerance);
    equations_.sweep(fits_.places, {}, nullptr, &means);
    fits_.first -= means;

    const Vector kept = (equations_.ridges[0] / pivots_.array()).sqrt();
    const Matrix solved = fits_.places.topRows(size).transpose();
    Matrix products = gram(design_.pooled) + gram(kept.asDiagonal() * rows);
    products -= product(right.topRows(size), solved);
    if (solver_) products -= product(residual.topRows(size), solved).transpose();
    return products;
  }

  // Returns the sum of 1 - R Var(u) over a factor's levels, with β known or not.
  double decided(Index f, bool with_fixed) const {
    const double ridge = equations_.ridges[f];
    double sum = f > 0 ? traces_.decided.segment(table_.first_place(f), table_.sizes[f]).sum()
                       : crossing_.first_weights.cwiseQuotient(pivots_).sum() -
                             ridge * traces_.of_shares.sum();
    if (with_fixed && p_ > 0)
      sum -=
          ridge * row_gram(fits_.of_factor(table_, f).topRows(p_)).cwiseProduct(covariance_).sum();
    return sum;
  }

  // Each factor's w is Zg, for g in proportion to its Ru. Returns wᵀV⁻¹w, which is gᵀRH⁻¹ZᵀZg.
  Matrix information_given_coef() {
    constexpr double kTolerance = 1e-4;
    const Index count = table_.factors(), width = round_up(count, kPerCacheLine);
    const Vector &ridges = equations_.ridges, &weights = crossing_.first_weights;
    ByLevel g{Matrix::Zero(width, table_.sizes[0]), Matrix::Zero(width, table_.all_places())};
    g.first.row(0) = unit_ * ridges[0] * effects_.first;
    for (Index f = 1; f < count; ++f) {
      g.places.row(f).segment(table_.first_place(f), table_.sizes[f]) =
          unit_ * ridges[f] * effects_.of_factor(table_, f);
    }
    Matrix right;
    equations_.sweep(g.places, g.first * (ridges[0] / pivots_.array()).matrix().asDiagonal(),
                     &right, nullptr);
    ByLevel fitted{Matrix(width, table_.sizes[0]), solve(right, kTolerance)};
    equations_.sweep(g.places - fitted.places, {}, nullptr, &fitted.first);
    fitted.first += g.first * weights.cwiseQuotient(pivots_).asDiagonal();

    Matrix found(count, count);
    for (Index f = 0; f < count; ++f) {
      const Vector own = g.of_factor(table_, f).row(f);
      const Vector with_all = ridges[f] * product(fitted.of_factor(table_, f), own);
      for (Index k = 0; k < count; ++k) found(crossing_.order[f], crossing_.order[k]) = with_all[k];
    }
    return (found + found.transpose()) / 2;
  }

  const WhitenedDesign& design_;
  const Crossing& crossing_;
  const CrossTable& table_;
  Index p_;
  double unit_;  // λ² over the square of a shape's scale
  LevelEquations equations_;
  Vector pivots_;
  std::optional<CrossedSolver> solver_;
  std::optional<LevelInverse> inverse_;
  LevelTraces traces_;
  ByLevel fits_, effects_;
  double log_det_ = kInfinity, residual_ = 0;
  Vector coef_;
  Matrix whitener_, covariance_;
};

}  // namespace

GroupSolver crossed_intercepts(const WhitenedDesign& design) {
  constexpr double kInSearch = 1e-6, kAtEnd = 1e-10;
  const double flops = 1000 * double(design.crossing->table.weights.size());
  return {[&design](const Shapes& shapes, const Matrix& penalty_rows) {
            return CrossedIntercepts(design, shapes, penalty_rows, kInSearch).differentiate();
          },
          [&design](const Shapes& shapes, const Matrix& penalty_rows) {
            return CrossedIntercepts(design, shapes, penalty_rows, kAtEnd).estimate();
          },
          flops};
}

}  // namespace bayeslin::hierarchical
