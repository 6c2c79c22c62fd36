#include "core/linalg/tridiagonal.hpp"

#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/qr.hpp"

namespace bayeslin {
namespace {

static_assert(kPanelColumns % kBand == 0);

// Runs task(first, count) over the panels of the last `rest` columns, counted from those columns'
// start. The panels are cut from the far end, so that their edges stay put as `rest` shrinks.
template <class Task>
void for_trailing_panels(Index rest, Task task) {
  const Index panels = ceil_divide(rest, kPanelColumns);
  parallel_for(panels, 2.0 * kBand * square(double(rest)), [&](Index i) {
    const Index end = rest - (panels - 1 - i) * kPanelColumns,
                first = std::max<Index>(end - kPanelColumns, 0);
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

}  // namespace

Tridiagonal tridiagonalise(Matrix matrix, Matrix& right) {
  narrow_to_band(matrix, right);
  return tridiagonalise_band(matrix, right);
}

}  // namespace bayeslin
