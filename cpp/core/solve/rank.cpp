#include "core/solve/rank.hpp"

#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/reflection.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

constexpr double kNegligible = 1e-13;  // a share of a dependence that is only rounding
// An earlier pivot wins if it is this share of the best, which can cost one digit.
constexpr double kNearlyBest = 0.1;
// The square of an entry this large, in KKᵀ, costs three digits.
constexpr double kModestShare = 30;

// The choice of pivots that both factorisations share. Row i of `rows` is row i of R, with the
// columns in their original order. `left` is the norm of what remains of each column.
class Pivots {
 public:
  Pivots(const Matrix& rows, const Vector& left, Vector noise)
      : rows_(rows),
        left_(left),
        noise_(std::move(noise)),
        open_(left.size()),
        root_(
            Matrix::Zero(std::min(rows.rows(), rows.cols()), std::min(rows.rows(), rows.cols()))) {
    std::iota(open_.begin(), open_.end(), 0);
  }

  const Indices& open() const { return open_; }
  Index rank() const { return length(found_.kept); }

  // Returns the next column to eliminate, or -1. The caller then writes the next row of R.
  Index next() {
    poll_interrupt();
    copy_last_pivot();
    drop_if([&](Index position) { return left_[open_[position]] <= noise_[open_[position]]; });
    while (!open_.empty()) {
      const double best = left_(open_).maxCoeff();
      const auto choice = std::find_if(open_.begin(), open_.end(),
                                       [&](Index j) { return !(left_[j] < kNearlyBest * best); });
      const Index j = *choice;
      if (left_[j] > noise_of({j})[0]) {
        open_.erase(choice);
        found_.kept.push_back(j);
        return j;
      }
      const Vector noise = noise_of(open_);
      drop_if([&](Index at) { return open_[at] == j || left_[open_[at]] <= noise[at]; });
    }
    return -1;
  }

  RankReveal finish(const Matrix& rotated) {
    found_.root = root_.topLeftCorner(rank(), rank());
    found_.rotated = rotated.topRows(rank());
    std::sort(dropped_at_.begin(), dropped_at_.end());
    Matrix above = Matrix::Zero(rank(), length(dropped_at_));
    for (const auto& [j, rows] : dropped_at_) {
      above.col(length(found_.dropped)).head(rows) = rows_.col(j).head(rows);
      found_.dropped.push_back(j);
    }
    found_.dependence = solve_upper(found_.root, std::move(above));
    for (auto column : found_.dependence.colwise()) {
      if (rank() == 0) break;
      column =
          (column.array().abs() > kNegligible * column.cwiseAbs().maxCoeff()).select(column, 0);
    }
    return std::move(found_);
  }

 private:
  void copy_last_pivot() {
    if (rank() == 0) return;
    root_.col(rank() - 1).head(rank()) = rows_.col(found_.kept.back()).head(rank());
  }

  // Returns, for each of these columns, the rounding error that is left when the kept columns
  // cancel it.
  Vector noise_of(const Indices& columns) const {
    const Matrix shares =
        solve_upper(root_.topLeftCorner(rank(), rank()), rows_(Eigen::seqN(0, rank()), columns));
    const Vector kept_noise = noise_(found_.kept);
    const Vector inherited = (kept_noise.asDiagonal() * shares).colwise().squaredNorm();
    return (inherited + noise_(columns).cwiseAbs2()).cwiseSqrt();
  }

  template <class Test>
  void drop_if(Test is_redundant) {
    Indices remaining;
    for (Index position = 0; position < length(open_); ++position) {
      if (is_redundant(position)) {
        dropped_at_.emplace_back(open_[position], rank());
      } else {
        remaining.push_back(open_[position]);
      }
    }
    open_ = std::move(remaining);
  }

  const Matrix& rows_;
  const Vector& left_;
  Vector noise_;
  Indices open_;
  Matrix root_;
  std::vector<std::pair<Index, Index>> dropped_at_;
  RankReveal found_;
};

}  // namespace

RankReveal reveal_by_cholesky(const Matrix& gram, const Matrix& cross, const Vector& rounding) {
  const Index size = gram.cols();
  Matrix rows = Matrix::Zero(size, size), rotated(size, cross.cols());
  Vector squares = gram.diagonal(), left = squares.cwiseSqrt();
  Pivots pivots(rows, left, rounding.array() + kCholeskyNoise);
  for (Index j = pivots.next(), r = 0; j >= 0; j = pivots.next(), ++r) {
    const auto above = rows.col(j).head(r);
    rows(r, j) = left[j];
    for (Index t = 0; t < cross.cols(); ++t) {
      rotated(r, t) = (cross(j, t) - above.dot(rotated.col(t).head(r))) / left[j];
    }
    for (const Index k : pivots.open()) {
      rows(r, k) = (gram(k, j) - above.dot(rows.col(k).head(r))) / left[j];
      squares[k] -= square(rows(r, k));
      left[k] = std::sqrt(std::max(squares[k], 0.0));
    }
  }
  return pivots.finish(rotated);
}

RankReveal reveal_by_reflections(Matrix x, Matrix y, const Vector& rounding) {
  Vector left = x.colwise().norm();
  Pivots pivots(x, left, rounding.array() + kReflectionNoise);
  for (Index j = pivots.next(), r = 0; j >= 0; j = pivots.next(), ++r) {
    const Index height = x.rows() - r;
    double* const below = x.col(j).data() + r + 1;
    const Reflection reflection = Reflection::make(x(r, j), below, height - 1);
    const auto reflect = [&](auto column) {
      reflection.apply(below, height - 1, column[0], column.data() + 1);
      if (reflection.result < 0)
        // Row r is negated, so that the pivot is positive.
        column[0] = -column[0];
    };
    x(r, j) = left[j];
    for (Index t = 0; t < y.cols(); ++t) reflect(y.col(t).tail(height));
    constexpr Index kBatch = 512;
    const Indices& open = pivots.open();
    parallel_for(
        ceil_divide(length(open), kBatch), 8.0 * double(height * length(open)), [&](Index b) {
          for (Index i = b * kBatch; i < std::min(length(open), (b + 1) * kBatch); ++i) {
            reflect(x.col(open[i]).tail(height));
            left[open[i]] = std::sqrt(squared_norm(x.col(open[i]).data() + r + 1, height - 1));
          }
        });
  }
  return pivots.finish(y);
}

Matrix least_norm(Indices kept, Indices dropped, Matrix dependence, Matrix basic) {
  // The fits agree when w_kept + K w_dropped = basic. Where a dropped column is far larger than one
  // that it depends on, they first trade places, so that K is modest whatever the units.
  Matrix& k = dependence;
  for (Index i = 0, j = 0; k.size() > 0 && k.cwiseAbs().maxCoeff(&i, &j) > kModestShare;) {
    poll_interrupt();
    const Vector column = k.col(j);
    k.col(j) = Vector::Unit(k.rows(), i);
    const Eigen::RowVectorXd row = k.row(i) / column[i], solved = basic.row(i) / column[i];
    for (Index c = 0; c < k.cols(); ++c) {
      const auto left = (k.col(c) - row[c] * column).array();
      k.col(c) = (left.abs() > kNegligible * k.col(c).array().abs()).select(left, 0);
    }
    basic -= column * solved;
    k.row(i) = row;
    basic.row(i) = solved;
    std::swap(kept[i], dropped[j]);
  }

  // w_kept = (I + KKᵀ)⁻¹ basic, and w_dropped = Kᵀw_kept. Columns that are not tied stay apart.
  Matrix root = row_gram(k) + Matrix::Identity(k.rows(), k.rows());
  if (!cholesky(root)) refuse("the features differ too much in scale. Rescale the data");
  Matrix moved = Matrix::Zero(k.cols(), basic.cols()), stays = Matrix::Zero(k.rows(), basic.cols());
  for (int round = 0; round < 2; ++round) {
    const Matrix step =
        solve_upper(root, solve_upper_transposed(root, basic - stays - product(k, moved)));
    stays += step;
    moved += transposed_product(k, step);
  }
  const auto targets = Eigen::seqN(0, basic.cols());
  Matrix w(k.rows() + k.cols(), basic.cols());
  w(kept, targets) = stays;
  w(dropped, targets) = moved;
  return w;
}

}  // namespace bayeslin
