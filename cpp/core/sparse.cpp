#include "sparse.hpp"

#include "checks.hpp"

namespace bayeslin {

void Sparse::check(Index stored) const {
  const Index extent = by_rows ? columns : rows;
  Index bad_row = rows, bad_column = 0;
  double bad_value = 0;
  if (starts[0] != 0) refuse("X is a damaged sparse matrix: its first line does not start at 0");
  for (Index line = 0; line < lines(); ++line) {
    if (starts[line + 1] < starts[line] || starts[line + 1] > stored) {
      refuse("X is a damaged sparse matrix: its index pointers are out of order");
    }
    for_each(line, [&](Index place, double value) {
      if (place < 0 || place >= extent)
        refuse("X is a damaged sparse matrix: an index is out of range");
      if (is_usable(value) || (by_rows ? line : place) >= bad_row) return;
      bad_row = by_rows ? line : place;
      bad_column = by_rows ? place : line;
      bad_value = value;
    });
  }
  if (bad_row < rows) {
    refuse_value("X", "row " + as_text(bad_row) + ", column " + as_text(bad_column), bad_value);
  }
}

void predict(const Sparse& x, const MatrixView& coef, const VectorView& intercept, double* out) {
  const Index targets = coef.cols();
  if (coef.rows() != x.columns)
    refuse("X has ", x.columns, " features, but ", coef.rows(), " are expected");
  Eigen::Map<Matrix> result(out, targets, x.rows);
  result.colwise() = intercept;
  for (Index t = 0; t < targets; ++t) {
    for (Index line = 0; line < x.lines(); ++line) {
      if (x.by_rows) {
        result(t, line) += x.dot(line, coef.col(t).data());
      } else if (const double w = coef(line, t); w != 0) {
        x.for_each(line, [&](Index i, double value) { result(t, i) += w * value; });
      }
    }
  }
  if (!result.allFinite()) refuse("a prediction overflows. Rescale the data");
}

}  // namespace bayeslin
