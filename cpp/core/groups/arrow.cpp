#include "core/groups/arrow.hpp"

#include <algorithm>
#include <map>

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/matrix_product.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr Index kRowsBetweenPolls = 64;

// Writes the columns of sparse row i, counted from the start of the corner. Returns how many of
// them lie before the corner.
Index corner_places(const Arrow& arrow, Index i, Indices& places) {
  places.resize(arrow.listed(i) + arrow.border);
  Index before = 0;
  for (Index at = 0; at < length(places); ++at)
    before += (places[at] = arrow.column(i, at) - arrow.sparse()) < 0;
  return before;
}

// Adds the upper triangle of TTᵀ to `out`, for an upper-triangular T.
void add_outer_square(const MatrixView& triangle, Matrix& out) {
  const Index size = triangle.cols();
  const Operand t = Operand::of(triangle);
  for_panels(size, volume(size, size, size) / 3, [&](Index j, Index n) {
    multiply_add(1, t.part(0, j, j + n, size - j), t.part(j, j, n, size - j).transposed(),
                 &out(0, j), out.rows());
  });
}

using KnownEntries = std::map<std::pair<Index, Index>, double>;

double recursive_entry(const Arrow& inverse, const Vector& multipliers, Index i, Index j,
                       KnownEntries& known) {
  if (i > j) std::swap(i, j);
  if (const double* kept = inverse.find(i, j)) return *kept;
  if (const auto found = known.find({i, j}); found != known.end()) return found->second;
  double sum = 0;
  for (Index at = 0; at < inverse.listed(i) + inverse.border; ++at) {
    sum -= multipliers[inverse.offset(i) + 1 + at] *
           recursive_entry(inverse, multipliers, inverse.column(i, at), j, known);
  }
  return known[{i, j}] = sum;
}

}  // namespace

Arrow Arrow::with_fill(std::vector<Indices> entries, Index corner_size, Index border) {
  // Memory is needed for the pattern, the factor, its inverse, and the covariance twice.
  constexpr double kCopies = 5;
  require_memory(double(corner_size), double(corner_size), kCopies,
                 "Crossed factors, other than the largest, share one dense matrix: give them fewer "
                 "groups or varying slopes");
  Arrow arrow;
  arrow.border = border;
  for (Index i = 0; i < length(entries); ++i) {
    if (i % kRowsBetweenPolls == 0) poll_interrupt();
    Indices row_columns = std::move(entries[i]);
    std::sort(row_columns.begin(), row_columns.end());
    row_columns.erase(std::unique(row_columns.begin(), row_columns.end()), row_columns.end());
    // Eliminating this row fills in all its other columns in the row of its first column.
    if (!row_columns.empty() && row_columns[0] < length(entries))
      entries[row_columns[0]].insert(entries[row_columns[0]].end(), row_columns.begin() + 1,
                                     row_columns.end());
    arrow.columns.insert(arrow.columns.end(), row_columns.begin(), row_columns.end());
    arrow.starts.push_back(length(arrow.columns));
  }
  arrow.values = Vector::Zero(arrow.offset(arrow.sparse()));
  arrow.corner = Matrix::Zero(corner_size, corner_size);
  return arrow;
}

const double* Arrow::find(Index i, Index j) const {
  if (i >= sparse()) return &corner(i - sparse(), j - sparse());
  const double* const row = values.data() + offset(i);
  if (j == i) return row;
  if (j >= size() - border) return row + 1 + listed(i) + j - (size() - border);
  const Index* const first = columns.data() + starts[i];
  const Index* const found = std::lower_bound(first, first + listed(i), j);
  return found < first + listed(i) && *found == j ? row + 1 + (found - first) : nullptr;
}

const double* Arrow::border_of(Index i, Index& stride) const {
  stride = i < sparse() ? 1 : corner.rows();
  return border > 0 ? find(i, size() - border) : nullptr;
}

void Arrow::validate() const {
  const char* const what = "the covariance of the effects";
  require_intact(!starts.empty() && starts[0] == 0 && starts.back() == length(columns) &&
                     std::is_sorted(starts.begin(), starts.end()),
                 what);
  require_intact(border >= 0 && border <= corner.cols() && corner.rows() == corner.cols() &&
                     values.size() == offset(sparse()) && values.allFinite() && corner.allFinite(),
                 what);
  for (Index i = 0; i < sparse(); ++i) {
    for (Index at = 0; at < listed(i); ++at) {
      const Index j = column(i, at);
      require_intact(j > (at > 0 ? column(i, at - 1) : i) && j < size() - border, what);
    }
  }
}

ArrowFactor::ArrowFactor(Arrow products) : factor_(std::move(products)) {
  Indices places;
  is_definite_ = true;
  for (Index i = 0; i < factor_.sparse(); ++i) {
    if (i % kRowsBetweenPolls == 0) poll_interrupt();
    is_definite_ = is_definite_ && factor_.values[factor_.offset(i)] > -1;
    eliminate(i, places);
  }
  Matrix& corner = factor_.corner;
  excess_ = corner.diagonal().head(corner.cols() - factor_.border);
  corner.diagonal().head(excess_.size()).array() += 1;
  is_definite_ = is_definite_ && cholesky(corner);
  for (Index j = 0; j < excess_.size(); ++j) excess_[j] -= corner.col(j).head(j).squaredNorm();
}

void ArrowFactor::eliminate(Index i, Indices& places) {
  const Index before = corner_places(factor_, i, places), count = length(places);
  double* const row = factor_.values.data() + factor_.offset(i) + 1;
  const double inverse = 1 / (1 + row[-1]);
  for (Index a = 0; a < before; ++a) {
    for (Index b = a; b < count; ++b)
      factor_.at(factor_.column(i, a), factor_.column(i, b)) -= row[a] * inverse * row[b];
  }
  for (Index b = before; b < count; ++b) {
    double* const column = &factor_.corner(0, places[b]);
    const double share = row[b] * inverse;
    for (Index a = before; a <= b; ++a) column[places[a]] -= share * row[a];
  }
  for (Index a = 0; a < count; ++a) row[a] *= inverse;
}

double ArrowFactor::log_det(bool with_border) const {
  double sum = 0;
  for (Index i = 0; i < factor_.sparse(); ++i) sum += std::log1p(factor_.values[factor_.offset(i)]);
  for (Index j = 0; j < (with_border ? factor_.corner.cols() : excess_.size()); ++j)
    sum += 2 * std::log(factor_.corner(j, j));
  return sum;
}

void ArrowFactor::forward(Matrix& right) const {
  for (Index i = 0; i < factor_.sparse(); ++i) {
    const double* const row = factor_.values.data() + factor_.offset(i);
    for (Index at = 0; at < factor_.listed(i) + factor_.border; ++at)
      right.col(factor_.column(i, at)) -= row[1 + at] * right.col(i);
    right.col(i) /= std::sqrt(1 + row[0]);
  }
  auto last = right.rightCols(factor_.corner.cols());
  last = solve_upper_transposed(factor_.corner, last.transpose()).transpose();
}

void ArrowFactor::backward(Matrix& right) const {
  auto last = right.rightCols(factor_.corner.cols());
  last = solve_upper(factor_.corner, last.transpose()).transpose();
  for (Index i = factor_.sparse() - 1; i >= 0; --i) {
    const double* const row = factor_.values.data() + factor_.offset(i);
    right.col(i) /= std::sqrt(1 + row[0]);
    for (Index at = 0; at < factor_.listed(i) + factor_.border; ++at)
      right.col(i) -= row[1 + at] * right.col(factor_.column(i, at));
  }
}

Arrow ArrowFactor::inverse(bool with_border, Vector& shortfall) const {
  const Index sparse = factor_.sparse(), size = factor_.corner.cols();
  const Index used = with_border ? size : excess_.size();
  Arrow found{factor_.border, factor_.starts, factor_.columns, Vector::Zero(factor_.values.size()),
              Matrix::Zero(size, size)};
  const Matrix root = invert_upper(factor_.corner.topLeftCorner(used, used));
  add_outer_square(root, found.corner);
  copy_upper_to_lower(found.corner);
  shortfall.resize(sparse + excess_.size());
  shortfall.tail(excess_.size()) = excess_.array() / (1 + excess_.array());
  for (Index j = 0; j < used; ++j) {
    const Index above = std::min(j, excess_.size());
    shortfall.segment(sparse, above) -= root.col(j).head(above).cwiseAbs2();
  }

  Indices places;
  for (Index i = sparse - 1; i >= 0; --i) {
    if (i % kRowsBetweenPolls == 0) poll_interrupt();
    const Index before = corner_places(factor_, i, places), count = length(places);
    const double* const multipliers = factor_.values.data() + factor_.offset(i) + 1;
    double* const row = found.values.data() + found.offset(i) + 1;
    for (Index a = 0; a < before; ++a) {
      for (Index b = a; b < count; ++b) {
        const double entry = found.at(found.column(i, a), found.column(i, b));
        row[a] -= entry * multipliers[b];
        if (b > a) row[b] -= entry * multipliers[a];
      }
    }
    for (Index b = before; b < count; ++b) {
      const double* const column = &found.corner(0, places[b]);
      const double share = multipliers[b];
      double sum = column[places[b]] * share;
      for (Index a = before; a < b; ++a) {
        sum += column[places[a]] * multipliers[a];
        row[a] -= column[places[a]] * share;
      }
      row[b] -= sum;
    }
    const double excess = multipliers[-1];
    const double borrowed = -Numbers(row, count).dot(Numbers(multipliers, count));
    row[-1] = 1 / (1 + excess) + borrowed;
    shortfall[i] = excess / (1 + excess) - borrowed;
  }
  return found;
}

double inverse_entry(const Arrow& inverse, const Vector& multipliers, Index i, Index j) {
  KnownEntries known;
  return recursive_entry(inverse, multipliers, i, j, known);
}

}  // namespace bayeslin::hierarchical
