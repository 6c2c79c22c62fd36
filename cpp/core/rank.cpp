#include "rank.hpp"

#include <numeric>

#include "linalg.hpp"
#include "parallel.hpp"

namespace bayeslin {
namespace {

// The choice of pivots that both factorisations share. Row i of `rows` is row i of R, with the
// columns in their first order. `left` is the norm of what remains of each column.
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

  // The next column to eliminate, or -1. The caller then writes the next row of R.
  Index next() {
    poll_interrupt();
    copy_last_pivot();
    drop_if([&](Index position) { return left_[open_[position]] <= noise_[open_[position]]; });
    while (!open_.empty()) {
      const double best = left_(open_).maxCoeff();
      const auto choice = std::find_if(open_.begin(), open_.end(),
                                       [&](Index j) { return !(left_[j] < 0.1 * best); });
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
      column = (column.array().abs() > 1e-13 * column.cwiseAbs().maxCoeff()).select(column, 0);
    }
    return std::move(found_);
  }

 private:
  void copy_last_pivot() {
    if (rank() == 0) return;
    root_.col(rank() - 1).head(rank()) = rows_.col(found_.kept.back()).head(rank());
  }

  // The rounding that survives when the kept columns cancel each of these.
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
    // The reflection in v sends column j to ∓left[j] e₀; `sign` turns row r to make that positive.
    const Index height = x.rows() - r;
    Vector v = x.col(j).tail(height);
    const double sign = v[0] > 0 ? -1 : 1;
    v[0] -= sign * left[j];
    const double tau = 2 / v.squaredNorm();
    const auto reflect = [&](auto column) {
      column -= (tau * v.dot(column)) * v;
      column[0] *= sign;
    };
    x(r, j) = left[j];
    for (Index t = 0; t < y.cols(); ++t) reflect(y.col(t).tail(height));
    constexpr Index kBatch = 512;
    const Indices& open = pivots.open();
    parallel_for(ceil_divide(length(open), kBatch), 8.0 * double(height * length(open)),
                 [&](Index b) {
                   for (Index i = b * kBatch; i < std::min(length(open), (b + 1) * kBatch); ++i) {
                     reflect(x.col(open[i]).tail(height));
                     left[open[i]] = x.col(open[i]).tail(height - 1).norm();
                   }
                 });
  }
  return pivots.finish(y);
}

Matrix least_norm(const Indices& kept, const Indices& dropped, const Matrix& dependence,
                  const Matrix& basic) {
  // The fits agree when w_kept + K w_dropped = basic. Only the non-zero part of K takes part.
  const auto targets = Eigen::seqN(0, basic.cols());
  Indices tied, free;
  Vector row_sizes = Vector::Zero(length(kept));
  for (Index j = 0; j < length(dropped); ++j) {
    if ((dependence.col(j).array() != 0).any()) free.push_back(j);
    row_sizes += dependence.col(j).cwiseAbs();
  }
  for (Index i = 0; i < length(kept); ++i) {
    if (row_sizes[i] > 0) tied.push_back(i);
  }
  Matrix constraints(length(tied) + length(free), length(tied));
  constraints.topRows(length(tied)).setIdentity();
  constraints.bottomRows(length(free)) = dependence(tied, free).transpose();
  const ThinQr qr = thin_qr(constraints);
  Matrix moved = Matrix::Zero(length(dropped), basic.cols());
  moved(free, targets) = product(qr.basis.bottomRows(length(free)),
                                 solve_upper_transposed(qr.root, basic(tied, targets)));
  Matrix w(length(kept) + length(dropped), basic.cols());
  w(dropped, targets) = moved;
  w(kept, targets) = basic - product(dependence, moved);
  return w;
}

}  // namespace bayeslin
