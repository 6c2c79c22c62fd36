// With several factors, write u = Λv. Then v and β solve a penalised least-squares problem whose
// matrix is [ΛᵀZᵀZΛ + I, ΛᵀZᵀX; XᵀZΛ, XᵀX], and the logarithm of its determinant is what the
// criterion needs. The largest factor's block of it is block-diagonal, and stays so for each factor
// in which that one is nested: those are the arrow's sparse rows. The other factors and β are its
// corner. With C the inverse, ΛᵀZᵀWZΛ = I - C, and v = Λᵀa.
#include <memory>
#include <numeric>

#include "core/base/parallel.hpp"
#include "core/groups/solver.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr Index kRowsBetweenLooks = 4096;

// Derivatives are found by dividing by the scales. This scale stands in for zero: it changes no
// sum, and all that is proportional to it keeps its digits.
constexpr double kLeastScale = 1e-40;

bool is_nested_in(const Factor& inner, const Factor& outer) {
  std::vector<Code> parents(inner.groups, -1);
  for (Index cell = 0; cell < length(inner.codes); ++cell) {
    Code& parent = parents[inner.codes[cell]];
    if (parent >= 0 && parent != outer.codes[cell]) return false;
    parent = outer.codes[cell];
  }
  return true;
}

class SeveralFactors {
 public:
  explicit SeveralFactors(const WhitenedDesign& design)
      : design_(design), p_(design.fixed), slots_(design.rows.cols() - p_ - 1) {
    const Index sparse = order_terms();
    gather_rows();
    std::vector<Indices> entries(sparse);
    for (Index r = 0; r < rows_.cols(); ++r) {
      Indices& row_columns = entries[effects_of(r)[0]];
      row_columns.insert(row_columns.end(), effects_of(r) + 1, effects_of(r) + slots_);
    }
    fixed_products_ = row_gram(rows_.topRows(p_ + 1)) + gram(design.pooled);
    pattern_ = Arrow::with_fill(std::move(entries), effects_ - sparse + p_, p_);
  }

  double flops() const {
    const Index corner = pattern_.corner.cols();
    double sum = volume(corner, corner, corner) + 30 * volume(rows_.cols(), slots_, rows_.rows());
    for (Index i = 0; i < pattern_.sparse(); ++i)
      sum += 10 * square(double(pattern_.listed(i) + p_));
    return sum;
  }

  Estimates estimate(const Shapes& shapes, const Matrix& penalty_rows) const {
    const Solved solved = solve(shapes, penalty_rows);
    if (!solved.factor.is_definite()) return {};
    const double log_det = solved.factor.log_det(design_.restricted);
    Vector shortfall;
    return {log_det,
            solved.residual,
            firsts_,
            solved.mean,
            solved.factor.inverse(true, shortfall),
            solved.factor.multipliers()};
  }

  Derivatives differentiate(Shapes shapes, const Matrix& penalty_rows) const {
    for (Shape& shape : shapes) shape.scales = shape.scales.cwiseMax(kLeastScale);
    const Solved solved = solve(shapes, penalty_rows);
    if (!solved.factor.is_definite()) return {};
    Vector shortfall;
    const Arrow inverse = solved.factor.inverse(design_.restricted, shortfall);
    Derivatives found;
    found.log_det = solved.factor.log_det(design_.restricted);
    found.residual = solved.residual;
    found.coef = solved.mean.tail(p_);
    found.covariance = inverse.corner.bottomRightCorner(p_, p_);
    for (Index t = 0; t < length(shapes); ++t) {
      const Index q = design_.terms[t].size(), groups = design_.terms[t].groups;
      Matrix sums = Matrix::Zero(q, q);
      for (Index first = firsts_[t]; first < firsts_[t] + groups * q; first += q) {
        for (Index j = 0; j < q; ++j) {
          sums(j, j) += shortfall[first + j];
          for (Index i = 0; i < j; ++i) sums(i, j) -= *inverse.find(first + i, first + j);
        }
      }
      copy_upper_to_lower(sums);
      const Vector unscale = shapes[t].scales.cwiseInverse();
      const Matrix squares =
          row_gram(Eigen::Map<const Matrix>(&solved.mean[firsts_[t]], q, groups));
      found.expected.push_back(unscale.asDiagonal() * sums * unscale.asDiagonal());
      found.observed.push_back(unscale.asDiagonal() * squares * unscale.asDiagonal());
    }
    Matrix explained;
    found.information = information(shapes, solved, explained);
    if (penalty_rows.rows() > 0) {
      solved.factor.backward(explained);
      found.shifts = explained.rightCols(p_).transpose();
    }
    return found;
  }

 private:
  struct Solved {
    Matrix z;  // ZΛ, with a column for each row and a row for each slot
    ArrowFactor factor;
    Vector mean;
    double residual;
  };

  // Numbers the effects, and returns how many of them are sparse. A row has a slot for each of its
  // effects, in the same order.
  Index order_terms() {
    // A factor this small is quicker to handle in the dense corner.
    constexpr Index kSmallFactor = 32;
    const auto effects = [&](Index t) { return design_.terms[t].groups * design_.terms[t].size(); };
    order_.resize(design_.terms.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(),
                     [&](Index a, Index b) { return effects(a) > effects(b); });
    // A factor with many slopes may have more effects than one that is nested in it.
    for (auto other = order_.begin() + 1; other != order_.end(); ++other) {
      if (is_nested_in(design_.terms[*other], design_.terms[order_[0]]))
        std::rotate(order_.begin(), other, other + 1);
    }
    auto chain = order_.begin() + 1;
    for (auto other = chain; other != order_.end(); ++other) {
      if (effects(*other) > kSmallFactor &&
          is_nested_in(design_.terms[chain[-1]], design_.terms[*other])) {
        std::rotate(chain++, other, other + 1);
      }
    }
    firsts_ = first_slots_ = order_;
    Index sparse = 0, slot = 0;
    for (auto t = order_.begin(); t != order_.end(); ++t) {
      firsts_[*t] = std::exchange(effects_, effects_ + effects(*t));
      first_slots_[*t] = std::exchange(slot, slot + design_.terms[*t].size());
      if (t < chain) sparse = effects_;
    }
    return sparse;
  }

  // Collects the rows that are not zero, in the order of the first factor's groups.
  void gather_rows() {
    const Factor& lead = design_.terms[order_[0]];
    const auto group_of = [&](Index row) { return lead.codes[row % design_.cells]; };
    const Vector sizes = design_.rows.cwiseAbs().rowwise().sum();
    Indices places(lead.groups + 1, 0);
    for (Index row = 0; row < sizes.size(); ++row) places[group_of(row) + 1] += sizes[row] > 0;
    std::partial_sum(places.begin(), places.end(), places.begin());
    rows_.resize(design_.rows.cols(), places.back());
    row_effects_.resize(slots_ * places.back());
    for (Index row = 0; row < sizes.size(); ++row) {
      if (row % kRowsBetweenLooks == 0) poll_interrupt();
      if (!(sizes[row] > 0)) continue;
      const Index r = places[group_of(row)]++;
      rows_.col(r) = design_.rows.row(row);
      for (const Index t : order_) {
        const WhitenedDesign::Term& term = design_.terms[t];
        for (Index k = 0; k < term.size(); ++k) {
          row_effects_[r * slots_ + first_slots_[t] + k] =
              firsts_[t] + term.codes[row % design_.cells] * term.size() + k;
        }
      }
    }
  }

  const Index* effects_of(Index r) const { return &row_effects_[r * slots_]; }

  Solved solve(const Shapes& shapes, const Matrix& penalty_rows) const {
    Matrix roots = Matrix::Zero(slots_, slots_);
    for (Index t = 0; t < length(shapes); ++t) {
      const WhitenedDesign::Term& term = design_.terms[t];
      roots.block(term.first - p_ - 1, first_slots_[t], term.size(), term.size()) =
          shapes[t].root();
    }
    Matrix z = transposed_product(roots, rows_.bottomRows(slots_));
    Arrow products = pattern_;
    const Matrix fixed_products = fixed_products_ + gram(penalty_rows);
    products.corner.bottomRightCorner(p_, p_) = fixed_products.topLeftCorner(p_, p_);
    Matrix right = Matrix::Zero(p_ + 1, effects_);  // ZΛ's products with X and y
    for (Index r = 0; r < rows_.cols(); ++r) {
      if (r % kRowsBetweenLooks == 0) poll_interrupt();
      const Index* const effects = effects_of(r);
      for (Index a = 0; a < slots_; ++a) {
        right.col(effects[a]) += z(a, r) * rows_.col(r).head(p_ + 1);
        for (Index b = a; b < slots_; ++b) products.at(effects[a], effects[b]) += z(a, r) * z(b, r);
      }
    }
    Matrix mean(1, effects_ + p_);
    for (Index i = 0; i < effects_; ++i) {
      for (Index j = 0; j < p_; ++j) products.at(i, effects_ + j) = right(j, i);
      mean(0, i) = right(p_, i);
    }
    mean.rightCols(p_) = fixed_products.row(p_).head(p_);
    Solved solved{std::move(z), ArrowFactor(std::move(products)), {}, 0};
    if (!solved.factor.is_definite()) return solved;
    solved.factor.forward(mean);
    solved.factor.backward(mean);
    solved.mean = mean.transpose();
    solved.residual = residual_of(solved, penalty_rows);
    return solved;
  }

  // Computes the residual from the rows themselves, because a difference of sums of squares would
  // cancel.
  double residual_of(const Solved& solved, const Matrix& penalty_rows) const {
    Vector coef = Vector::Ones(p_ + 1);
    coef.head(p_) = -solved.mean.tail(p_);
    Vector residuals(rows_.cols());
    for (Index r = 0; r < rows_.cols(); ++r) {
      residuals[r] = rows_.col(r).head(p_ + 1).dot(coef);
      for (Index a = 0; a < slots_; ++a)
        residuals[r] -= solved.z(a, r) * solved.mean[effects_of(r)[a]];
    }
    return residuals.squaredNorm() + (design_.pooled * coef).squaredNorm() +
           (penalty_rows * coef).squaredNorm() + solved.mean.head(effects_).squaredNorm();
  }

  // wᵀWw is wᵀw, less what the penalised fit of w explains. `right` is left as a root of that.
  Matrix information(const Shapes& shapes, const Solved& solved, Matrix& right) const {
    const std::vector<Entry>& entries = design_.entries;
    const Index count = length(entries);
    Matrix squares = Matrix::Zero(count, count);
    right = Matrix::Zero(count, effects_ + p_);
    Vector unscale(count);
    for (Index k = 0; k < count; ++k) {
      const auto [t, i, j] = entries[k];
      unscale[k] = (i == j ? 0.5 : 1) / (shapes[t].scales[i] * shapes[t].scales[j]);
    }
    for (Index first = 0; first < rows_.cols(); first += kRowsBetweenLooks) {
      poll_interrupt();
      Matrix w(count, std::min(kRowsBetweenLooks, rows_.cols() - first));
      for (Index r = first; r < first + w.cols(); ++r) {
        const Index* const effects = effects_of(r);
        double* const row_w = &w(0, r - first);
        for (Index k = 0; k < count; ++k) {
          const Index a = first_slots_[entries[k].term] + entries[k].row;
          const Index b = first_slots_[entries[k].term] + entries[k].column;
          row_w[k] = unscale[k] * (solved.z(a, r) * solved.mean[effects[b]] +
                                   solved.z(b, r) * solved.mean[effects[a]]);
        }
        for (Index a = 0; a < slots_; ++a)
          right.col(effects[a]) += solved.z(a, r) * Numbers(row_w, count);
      }
      squares += row_gram(w);
      right.rightCols(p_) += product(w, Matrix(rows_.block(0, first, p_, w.cols()).transpose()));
    }
    solved.factor.forward(right);
    return squares - row_gram(right);
  }

  const WhitenedDesign& design_;
  Index p_, slots_, effects_ = 0;
  Indices order_, firsts_, first_slots_;  // of the terms
  Matrix rows_;                           // the design's, as columns
  Indices row_effects_;
  Matrix fixed_products_;
  Arrow pattern_;
};

}  // namespace

GroupSolver several_factors(const WhitenedDesign& design) {
  const auto shared = std::make_shared<const SeveralFactors>(design);
  return {[shared](const Shapes& shapes, const Matrix& penalty_rows) {
            return shared->differentiate(shapes, penalty_rows);
          },
          [shared](const Shapes& shapes, const Matrix& penalty_rows) {
            return shared->estimate(shapes, penalty_rows);
          },
          shared->flops()};
}

}  // namespace bayeslin::hierarchical
