#include "core/stream/drift/information_root.hpp"

#include "core/base/limits.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// With ones in place of the dropped pivots, so that it can be solved with.
Matrix with_unit_pivots(Matrix root) {
  for (Index j = 0; j < root.rows(); ++j) root(j, j) += root(j, j) == 0;
  return root;
}

double length_of(double a, double b) {
  const double squares = a * a + b * b;
  return squares > kTiny && squares < kHuge ? std::sqrt(squares) : std::hypot(a, b);
}

}  // namespace

InformationRoot::InformationRoot(const Matrix& root, const Vector& coef)
    : InformationRoot(coef.size()) {
  equations_.topRows(size()) = root.transpose();
  for (Index i = 0; i < size(); ++i)
    equations_(size(), i) = dot(&equations_(0, i), coef.data(), size());
}

Vector InformationRoot::coef() const {
  const Index p = size();
  Vector w = Vector::Zero(p);
  for (Index i = p - 1; i >= 0; --i) {
    if (is_dropped(i)) continue;
    const double* const row = &equations_(0, i);
    w[i] = (row[p] - dot(row + i + 1, w.data() + i + 1, p - i - 1)) / row[i];
  }
  return w;
}

InformationRoot::Reduced InformationRoot::reduced() const {
  Reduced result{{}, root(), {}, {}};
  result.norms = column_norms(result.root);
  for (Index j = 0; j < size(); ++j) {
    if (is_dropped(j)) result.dropped.push_back(j);
  }
  Matrix columns(size(), length(result.dropped));
  for (Index c = 0; c < columns.cols(); ++c) {
    columns.col(c) = result.root.col(result.dropped[c]);
    result.root.col(result.dropped[c]).setZero();
  }
  result.dependence =
      columns.cols() > 0 ? solve_upper(with_unit_pivots(result.root), columns) : columns;
  for (Index c = 0; c < columns.cols(); ++c) {
    for (Index k = 0; k < size(); ++k) {
      double& share = result.dependence(k, c);
      if (std::abs(share) * result.norms[k] <= kSpanned * result.norms[result.dropped[c]])
        share = 0;
    }
  }
  return result;
}

Vector InformationRoot::variances() const {
  const Reduced kept = reduced();
  Vector result = column_norms(invert_upper(with_unit_pivots(kept.root)).transpose()).cwiseAbs2();
  for (Index j = 0; j < size(); ++j) {
    if (is_dropped(j) || !kept.dependence.row(j).isZero(0)) result[j] = kInfinity;
  }
  return result;
}

Step InformationRoot::forecast(const double* x, double* room, Index& opens) const {
  const Index p = size();
  std::copy_n(x, p, room);
  room[p] = 0;
  opens = p;
  double leverage = 0;
  for (Index i = 0; i < p; ++i) {
    if (room[i] == 0) continue;
    if (!is_dropped(i)) {
      const double share = room[i] / equations_(i, i);
      leverage += share * share;
      add_multiple(-share, &equations_(i + 1, i), p - i, room + i + 1);
    } else if (opens == p && std::abs(room[i]) >= kSmallestSquarable) {
      double column = 0;
      for (Index k = 0; k < i; ++k) column += square(equations_(i, k));
      if (std::abs(room[i]) > kSpanned * std::sqrt(column) * std::sqrt(leverage)) opens = i;
    }
  }
  return {-room[p], opens < p ? kInfinity : leverage};
}

Step InformationRoot::forecast(const double* x, double* room) const {
  Index opens;
  return forecast(x, room, opens);
}

Step InformationRoot::absorb(const double* x, double y, double precision, double* room) {
  const Index p = size();
  Index opens;
  const Step step = forecast(x, room, opens);
  const double scale = std::sqrt(precision);
  for (Index j = 0; j < p; ++j) room[j] = scale * x[j];
  room[p] = scale * y;
  for (Index i = 0; i <= opens && i < p; ++i) {
    if (room[i] == 0 || (is_dropped(i) && i != opens)) continue;
    double* const row = &equations_(i, i);
    const double pivot = length_of(*row, room[i]);
    rotate(*row / pivot, room[i] / pivot, row, p + 1 - i, row, room + i);
  }
  return step;
}

void InformationRoot::absorb(const InformationRoot& other) {
  Vector room(size() + 1);
  for (Index i = 0; i < size(); ++i) {
    if (!other.is_dropped(i))
      absorb(&other.equations_(0, i), other.equations_(size(), i), 1, room.data());
  }
}

// The step u of w[j] is one more unknown, with the equation u = N(0, 1) in units of its deviation.
// Rotating that equation against the rows that hold w[j], from the last up, takes u out of them and
// keeps the triangle. Column j would cancel after a long step, but it has a closed form.
void InformationRoot::diffuse(const double* steps, double elapsed, double* room) {
  constexpr double kLongestStep = 1e50;  // beside what was known, which is then as good as gone
  const Index p = size();
  for (Index j = 0; j < p; ++j) {
    if (!(steps[j] * elapsed > 0)) continue;
    if (p > 64) poll_interrupt();
    double largest = 0;
    for (Index i = 0; i <= j; ++i) largest = std::max(largest, std::abs(equations_(j, i)));
    const double deviation =
        std::min(std::sqrt(steps[j]) * std::sqrt(elapsed), kLongestStep / largest);
    std::fill_n(room, p + 1, 0.0);
    double before = 1, squares = 1;
    for (Index i = j; i >= 0; --i) {
      const double entry = equations_(j, i), pull = deviation * entry;
      if (entry == 0) continue;
      const double after = std::sqrt(squares += pull * pull), inverse = 1 / after;
      rotate(before * inverse, pull * inverse, room + i, p + 1 - i, room + i, &equations_(i, i));
      equations_(j, i) = entry * inverse / before;
      before = after;
    }
  }
}

bool InformationRoot::is_intact(Index expected) const {
  if (size() != expected || equations_.rows() != expected + 1 || !equations_.allFinite())
    return false;
  for (Index i = 0; i < expected; ++i) {
    if (equations_(i, i) < 0 || !equations_.col(i).head(is_dropped(i) ? expected : i).isZero(0))
      return false;
  }
  return true;
}

}  // namespace bayeslin
