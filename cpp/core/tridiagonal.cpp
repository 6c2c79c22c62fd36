// Two stages. Reflecting one column at a time would sweep the whole matrix for each, at the speed
// of memory. So matrix products, which share threads, first narrow it to a band at O(d³), and only
// the band is then taken a column at a time, at O(d²).
#include "tridiagonal.hpp"

#include "linalg.hpp"
#include "parallel.hpp"
#include "reflections.hpp"

namespace bayeslin {
namespace {

constexpr int kBand = 24;
constexpr Index kPanel = 4 * kBand;

// Runs task(first, count) over the panels of the last `rest` columns, counted from those columns'
// start. The panels are cut from the far end, so that their edges stay put as `rest` shrinks.
template <class Task>
void for_trailing_panels(Index rest, Task task) {
  const Index panels = ceil_divide(rest, kPanel);
  parallel_for(panels, 2.0 * kBand * square(double(rest)), [&](Index i) {
    const Index end = rest - (panels - 1 - i) * kPanel, first = std::max<Index>(end - kPanel, 0);
    task(first, end - first);
  });
}

// Leaves the band in the lower triangle. Of the upper one, only the panels' squares on the diagonal
// are kept up to date.
void narrow_to_band(Matrix& matrix, Matrix& right) {
  for (Index rest = matrix.cols() - kBand; rest > 1; rest -= kBand) {
    const Index start = matrix.cols() - rest;
    auto beside = matrix.block(start, start - kBand, rest, kBand);
    const Reflections q = triangularise(beside.leftCols(std::min<Index>(rest, kBand)));
    q.apply(beside.rightCols(kBand - q.v.cols()), true);
    q.apply(right.bottomRows(rest), true);

    // QᵀAQ = A - V Wᵀ - W Vᵀ, where U = V T and W = A U - ½ V UᵀA U.
    auto a = matrix.bottomRightCorner(rest, rest);
    const Matrix u = product(q.v, q.t);
    Matrix w(rest, u.cols());
    for_trailing_panels(rest, [&](Index j, Index n) {
      w.middleRows(j, n) = transposed_product(a.block(j, j, rest - j, n), u.bottomRows(rest - j));
      if (j > 0) w.middleRows(j, n) += product(a.block(j, 0, n, j), u.topRows(j));
    });
    w -= 0.5 * product(q.v, transposed_product(u, w));
    Matrix tall(rest, 2 * w.cols()), flat(2 * w.cols(), rest);
    tall << q.v, w;
    flat << w.transpose(), q.v.transpose();
    for_trailing_panels(rest, [&](Index j, Index n) {
      subtract_product(tall.bottomRows(rest - j), flat.middleCols(j, n),
                       a.block(j, j, rest - j, n));
    });
  }
}

// A matrix that is zero beyond kBand above its diagonal and 2 kBand below it, and padded with zeros
// so that a whole square can start at any of its rows.
class Band {
 public:
  using Column = Eigen::Matrix<double, kBand, 1>;
  using Square = Eigen::Map<Eigen::Matrix<double, kBand, kBand>, 0, Eigen::OuterStride<3 * kBand>>;

  explicit Band(const Matrix& lower)
      : values_(Vector::Zero((lower.cols() + 2 * kBand) * (3 * kBand + 1))) {
    for (Index j = 0; j < lower.cols(); ++j) {
      for (Index i = j; i < std::min(j + kBand + 1, lower.rows()); ++i) {
        at(i, j) = at(j, i) = lower(i, j);
      }
    }
  }

  double& at(Index i, Index j) { return values_[i + j * 3 * kBand]; }
  Square square(Index i, Index j) { return Square(&at(i, j)); }

  // Zeroes the column from row i + 1 to row i + kBand - 1, and returns the reflection that does so.
  Column clear_below(Index i, Index j) {
    Eigen::Map<Column> entries(&at(i, j));
    Column v = entries;
    entries.setZero();
    entries[0] = make_reflection(v);
    return v;
  }

 private:
  Vector values_;
};

// Clearing a column makes a bulge below the band. Clearing the bulge's first column makes another
// further down, and so on to the end. The rest of each bulge goes with the columns that follow.
void clear_column(Band& band, Index size, Index column, Matrix& right) {
  Band::Column v = band.clear_below(column + 1, column);
  for (Index first = column + 1;; first += kBand) {
    const Index height = std::min<Index>(kBand, size - first);
    reflect_columns(v.head(height), right.middleRows(first, height));

    // The square has moved on by one since the last column, so its last column is out of date.
    Band::Square own = band.square(first, first);
    for (int i = 0; i < kBand - 1; ++i) own(i, kBand - 1) = own(kBand - 1, i);
    Band::Column w = Band::Column::Zero();
    for (int j = 0; j < kBand; ++j) w += v[j] * own.col(j);
    w = 2 * (w - w.dot(v) * v);
    for (int j = 0; j < kBand; ++j) own.col(j) -= w[j] * v + v[j] * w;
    if (first + kBand >= size) return;

    Band::Square below = band.square(first + kBand, first);
    w.setZero();
    for (int j = 0; j < kBand; ++j) w += v[j] * below.col(j);
    for (int j = 0; j < kBand; ++j) below.col(j) -= (2 * v[j]) * w;
    v = band.clear_below(first + kBand, first);
    reflect_columns(v, below.rightCols<kBand - 1>());
  }
}

}  // namespace

Tridiagonal tridiagonalise(Matrix matrix, Matrix& right) {
  const Index size = matrix.cols();
  narrow_to_band(matrix, right);
  Band band(matrix);
  Tridiagonal result{Vector(size), Vector(size)};
  for (Index j = 0; j < size; ++j) {
    if (j % 16 == 15) poll_interrupt();
    if (j + 2 < size) clear_column(band, size, j, right);
    result.main[j] = band.at(j, j);
    result.off[j] = band.at(j + 1, j);
  }
  return result;
}

}  // namespace bayeslin
