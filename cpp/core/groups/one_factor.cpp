// With one factor V is block-diagonal. For a group whose q reduced rows hold Z, the block is
// I + ZΓZᵀ, and its inverse root whitens those rows. The rest is least squares on the whitened rows
// and the pooled ones. Nothing is subtracted, so no digits are lost when Γ is large.
//
// Every step is the same for each group. So a run of groups takes it together, one to a lane.
#include "core/base/parallel.hpp"
#include "core/groups/solver.hpp"
#include "core/kernels/cross_products.hpp"
#include "core/kernels/matrix_product.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr Index kGroupLanes = 120, kRunsInTask = 16;

// Factors I + Σ vvᵀ = LDLᵀ in each lane, by a rank-1 update for each v. The updates cancel no
// digits on the diagonal.
class LaneFactors {
 public:
  LaneFactors(Index size, Index lanes)
      : size_(size),
        lower_(Matrix::Zero(lanes, size * size)),
        pivots_(Matrix::Ones(lanes, size)),
        scratch_(lanes, 3) {}

  // `v` has a row for each lane, and is overwritten.
  void add(Matrix& v) {
    const Index lanes = v.rows();
    auto left = scratch_.col(0).array(), gain = scratch_.col(1).array();
    auto inverse = scratch_.col(2).array();
    left.setOnes();
    for (Index j = 0; j < size_; ++j) {
      auto pivot = pivots_.col(j).array();
      gain = left * v.col(j).array();
      left *= pivot;
      add_products(1, gain.data(), &v(0, j), lanes, pivot.data());
      if (j + 1 == size_) break;
      inverse = pivot.inverse();
      left *= inverse;
      gain *= inverse;
      for (Index i = j + 1; i < size_; ++i) {
        add_products(-1, &v(0, j), &lower_(0, i * size_ + j), lanes, &v(0, i));
        add_products(1, gain.data(), &v(0, i), lanes, &lower_(0, i * size_ + j));
      }
    }
  }

  double log_det() const { return pivots_.array().log().sum(); }

  // Ends the updates. Then `whiten` applies (L√D)⁻¹ to a vector, which is a run for each entry.
  void finish() {
    inverse_roots_ = pivots_.cwiseInverse();
    square_roots(inverse_roots_.data(), inverse_roots_.size(), inverse_roots_.data());
  }
  void whiten(double* vector) const {
    const Index lanes = pivots_.rows();
    for (Index i = 1; i < size_; ++i) {
      for (Index j = 0; j < i; ++j)
        add_products(-1, &lower_(0, i * size_ + j), vector + j * lanes, lanes, vector + i * lanes);
    }
    multiply_by(inverse_roots_.data(), size_ * lanes, vector);
  }

 private:
  Index size_;
  Matrix lower_, pivots_, scratch_, inverse_roots_;
};

// Sums over the groups, which are added in the groups' order.
struct GroupSums {
  double log_det = 0;
  Matrix products, expected, observed;

  void operator+=(const GroupSums& other) {
    log_det += other.log_det;
    products += other.products;
    expected += other.expected;
    observed += other.observed;
  }
};

// A run of groups. Each column of `block` holds their first rows, then their second, and so on.
struct GroupRun {
  Index first, lanes;
  Matrix z;  // laid out like the block, in the basis, and not whitened
  LaneFactors factors;
  Block& block;  // whitened: the fixed columns, y, and then Z if there is room

  GroupRun(const WhitenedDesign& design, const Shape& shape, Index first, Index lanes, Block& block)
      : first(first), lanes(lanes), factors(shape.scales.size(), lanes), block(block) {
    const Index q = shape.scales.size(), width = design.fixed + 1;
    const auto reduced_entry = [&](Index i, Index j) {
      return &design.rows(i * design.cells + first, j);
    };
    z = Matrix::Zero(q * lanes, q);
    Matrix v(lanes, q);
    for (Index k = 0; k < q; ++k) {
      for (Index i = 0; i < q; ++i) {
        for (Index l = i; l < q; ++l)  // a group's Z is upper triangular
          add_multiple(shape.basis(l, k), reduced_entry(i, width + l), lanes, &z(i * lanes, k));
      }
      v = shape.scales[k] * Eigen::Map<Matrix>(&z(0, k), lanes, q);
      factors.add(v);
    }
    factors.finish();
    block.resize(q * lanes);
    for (Index j = 0; j < std::min(block.columns(), width + q); ++j) {
      for (Index i = 0; i < q; ++i) {
        const double* from = j < width ? reduced_entry(i, j) : &z(i * lanes, j - width);
        std::copy_n(from, lanes, block.column(j) + i * lanes);
      }
      factors.whiten(block.column(j));
    }
  }

  // out[lane] += the product of two columns, over that group's rows.
  void add_inner(const double* a, const double* b, double* out) const {
    for (Index i = 0; i < z.cols(); ++i) add_products(1, a + i * lanes, b + i * lanes, lanes, out);
  }
};

class OneFactor {
 public:
  OneFactor(const WhitenedDesign& design, const Shape& shape, const Matrix& penalty_rows)
      : design_(design), shape_(shape), p_(design.fixed), q_(shape.scales.size()) {
    const GroupSums sums = add_runs(p_ + 1, [](GroupRun& run, GroupSums& run_sums) {
      run_sums.log_det += run.factors.log_det();
      add_cross_products(run.block, run.block, run_sums.products.data(), run_sums.products.rows());
    });
    Matrix root = sums.products.topRows(p_ + 1) + gram(design.pooled);
    if (has_penalties_ = penalty_rows.rows() > 0; has_penalties_) root += gram(penalty_rows);
    if (!(is_definite_ = cholesky(root))) return;
    log_det_ = sums.log_det;
    for (Index j = 0; j < p_ && design.restricted; ++j) log_det_ += 2 * std::log(root(j, j));
    residual_ = square(root(p_, p_));
    whitener_ = invert_upper(root.topLeftCorner(p_, p_));
    coef_ = whitener_ * root.col(p_).head(p_);
    covariance_ = row_gram(whitener_);
  }

  Derivatives differentiate() const {
    if (!is_definite_) return {};
    const std::vector<Entry>& entries = design_.entries;
    const Index count = length(entries), first = p_ + 1 + q_;
    GroupSums sums = add_runs(first + count, [&](GroupRun& run, GroupSums& run_sums) {
      const Index lanes = run.lanes;
      const Matrix scores = scores_of(run);
      for (Index k = 0; k < count; ++k) {
        const Index row = entries[k].row, column = entries[k].column;
        double* const w = run.block.column(first + k);
        std::fill_n(w, q_ * lanes, 0.0);
        for (Index at = 0; at < q_ * lanes; at += lanes) {
          add_products(1, whitened_z(run, row) + at, &scores(0, column), lanes, w + at);
          if (row != column)
            add_products(1, whitened_z(run, column) + at, &scores(0, row), lanes, w + at);
        }
      }
      add_cross_products(run.block, run.block, run_sums.products.data(), run_sums.products.rows());
      const Matrix links = design_.restricted ? links_of(run) : Matrix(0, q_);
      const Matrix weighed = design_.restricted ? times_covariance(links, lanes) : links;
      for (Index k = 0; k < q_; ++k) {
        for (Index l = 0; l < q_; ++l) {
          run_sums.observed(k, l) += dot(&scores(0, k), &scores(0, l), lanes);
          run_sums.expected(k, l) -= dot(links.col(k).data(), weighed.col(l).data(), links.rows());
        }
      }
    });
    Matrix products = sums.products.topRows(first + count);
    copy_upper_to_lower(products);
    Derivatives found{log_det_, residual_, coef_, covariance_, {}, {}, {}, {}};
    found.expected = {sums.expected + products.block(p_ + 1, p_ + 1, q_, q_)};
    found.observed = {sums.observed};
    const Matrix whitened = transposed_product(whitener_, products.block(0, first, p_, count));
    found.information = products.bottomRightCorner(count, count) - gram(whitened);
    if (has_penalties_) found.shifts = product(whitener_, whitened);
    return found;
  }

  Estimates estimate() const {
    if (!is_definite_) return {};
    const Index effects = design_.cells * q_;
    Estimates found{log_det_, residual_, {0}, {}, {}, {}};
    found.mean.resize(effects + p_);
    found.mean.tail(p_) = coef_;
    Arrow& arrow = found.covariance;
    arrow.border = p_;
    arrow.starts.reserve(effects + 1);
    for (Index first = 0; first < effects; first += q_) {
      for (Index i = first; i < first + q_; ++i) {
        for (Index j = i + 1; j < first + q_; ++j) arrow.columns.push_back(j);
        arrow.starts.push_back(length(arrow.columns));
      }
    }
    arrow.values.resize(arrow.offset(effects));
    arrow.corner = covariance_;
    add_runs(p_ + 1 + q_, [&](GroupRun& run, GroupSums&) { write_effects(run, found); });
    return found;
  }

 private:
  GroupSums add_runs(Index columns, const std::function<void(GroupRun&, GroupSums&)>& add) const {
    const Index groups = design_.cells, step = kGroupLanes * kRunsInTask;
    const GroupSums zero{0, Matrix::Zero(round_up(columns, 4), columns), Matrix::Zero(q_, q_),
                         Matrix::Zero(q_, q_)};
    GroupSums total = zero;
    const double flops = 2 * volume(groups * q_, columns + 8, columns + 8);
    parallel_in_order(ceil_divide(groups, step), flops, [&](Index task) {
      GroupSums run_sums = zero;
      Block block(q_ * std::min(kGroupLanes, groups), columns);
      for (Index g = task * step; g < std::min(groups, (task + 1) * step); g += kGroupLanes) {
        poll_interrupt();
        GroupRun run(design_, shape_, g, std::min(kGroupLanes, groups - g), block);
        add(run, run_sums);
      }
      return [&total, run_sums = std::move(run_sums)] { total += run_sums; };
    });
    return total;
  }

  const double* whitened_z(const GroupRun& run, Index k) const {
    return run.block.column(p_ + 1 + k);
  }

  // Returns a = ZᵀV⁻¹(y - Xβ), with a row for each group. It replaces the block's y by the
  // residual.
  Matrix scores_of(GroupRun& run) const {
    double* const residuals = run.block.column(p_);
    for (Index j = 0; j < p_; ++j)
      add_multiple(-coef_[j], run.block.column(j), run.block.rows(), residuals);
    Matrix scores = Matrix::Zero(run.lanes, q_);
    for (Index k = 0; k < q_; ++k) run.add_inner(whitened_z(run, k), residuals, &scores(0, k));
    return scores;
  }

  // Column k is row k of ZᵀV⁻¹X, as a run for each fixed column.
  Matrix links_of(const GroupRun& run) const {
    Matrix links = Matrix::Zero(p_ * run.lanes, q_);
    for (Index k = 0; k < q_; ++k) {
      for (Index j = 0; j < p_; ++j)
        run.add_inner(whitened_z(run, k), run.block.column(j), &links(j * run.lanes, k));
    }
    return links;
  }

  Matrix times_covariance(const Matrix& links, Index lanes) const {
    Matrix out = Matrix::Zero(links.rows(), q_);
    for (Index k = 0; k < q_ && p_ > 0; ++k)
      multiply_add(1, {&links(0, k), lanes, p_, 1, lanes}, Operand::of(covariance_), &out(0, k),
                   lanes);
    return out;
  }

  // Given β, a group's effects have the precision I + ΛᵀZᵀZΛ, and their mean moves by -ΛᵀZᵀV⁻¹X.
  void write_effects(GroupRun& run, Estimates& found) const {
    const Index lanes = run.lanes;
    const Matrix means = scores_of(run) * shape_.scales.asDiagonal();
    const Matrix links = links_of(run) * shape_.scales.asDiagonal();
    const Matrix weighed = times_covariance(links, lanes);
    LaneFactors precision(q_, lanes);
    Matrix v(lanes, q_), root = Matrix::Zero(q_ * lanes, q_);
    for (Index i = 0; i < q_; ++i)
      precision.add(v = run.z.middleRows(i * lanes, lanes) * shape_.scales.asDiagonal());
    precision.finish();
    for (Index k = 0; k < q_; ++k) {
      root.col(k).segment(k * lanes, lanes).setOnes();
      precision.whiten(&root(0, k));
    }
    Arrow& arrow = found.covariance;
    for (Index k = 0; k < q_; ++k) {
      v.setZero();
      for (Index l = k; l < q_; ++l) {
        run.add_inner(&root(0, k), &root(0, l), &v(0, l));
        for (Index at = 0; at < p_ * lanes; at += lanes)
          add_products(1, &links(at, k), &weighed(at, l), lanes, &v(0, l));
      }
      for (Index lane = 0; lane < lanes; ++lane) {
        const Index effect = (run.first + lane) * q_ + k;
        found.mean[effect] = means(lane, k);
        double* out = &arrow.values[arrow.offset(effect)];
        for (Index l = k; l < q_; ++l) *out++ = v(lane, l);
        for (Index j = 0; j < p_; ++j) *out++ = -weighed(j * lanes + lane, k);
      }
    }
  }

  const WhitenedDesign& design_;
  const Shape& shape_;
  Index p_, q_;
  bool is_definite_ = false, has_penalties_ = false;
  double log_det_ = 0, residual_ = 0;
  Vector coef_;
  Matrix whitener_, covariance_;  // of β, less σ²
};

}  // namespace

GroupSolver one_factor(const WhitenedDesign& design) {
  const Index columns = design.rows.cols() + length(design.entries) + 8;
  return {[&design](const Shapes& shapes, const Matrix& penalty_rows) {
            return OneFactor(design, shapes[0], penalty_rows).differentiate();
          },
          [&design](const Shapes& shapes, const Matrix& penalty_rows) {
            return OneFactor(design, shapes[0], penalty_rows).estimate();
          },
          2 * volume(design.rows.rows(), columns, columns)};
}

}  // namespace bayeslin::hierarchical
