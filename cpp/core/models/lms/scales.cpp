#include "core/models/lms/scales.hpp"

#include "core/data/checks.hpp"
#include "core/data/pass.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {
namespace {

// Sums over each column's non-zero values. They are taken about the first, so that none cancel.
struct NonZeroSums {
  explicit NonZeroSums(Index columns) : sums(Matrix::Zero(4, columns)) {}

  void add(Index column, double value, double weight) {
    if (value == 0) return;
    double* const of_column = sums.col(column).data();
    if (of_column[0] == 0) of_column[1] = value;
    const double apart = value - of_column[1];
    of_column[0] += weight;
    of_column[2] += weight * apart;
    of_column[3] += weight * apart * apart;
  }

  LmsScales scales() const {
    Matrix table = Matrix::Zero(3, sums.cols());
    for (Index j = 0; j < sums.cols(); ++j) {
      const double weight = sums(0, j);
      if (weight == 0) continue;
      const double shift = sums(2, j) / weight;
      table.col(j) << weight, sums(1, j) + shift,
          std::sqrt(std::max(sums(3, j) / weight - square(shift), 0.0));
    }
    return {table};
  }

  Matrix sums;  // the weight, the first value, and the sums of the differences and their squares
};

LmsScales scales_of_part(const Data& part) {
  constexpr Index kRowsAtOnce = 64;
  const Sparse* const sparse =
      part.x.sparse() && part.x.sparse()->by_rows ? part.x.sparse() : nullptr;
  const Index d = part.x.columns(), targets = part.y.columns();
  NonZeroSums sums(d + targets + 1);
  Matrix x(sparse ? 0 : d, std::min(kRowsAtOnce, part.rows())), y(targets, kRowsAtOnce);
  Vector weights(kRowsAtOnce);
  for (Index first = 0; first < part.rows(); first += kRowsAtOnce) {
    const Index count = std::min(kRowsAtOnce, part.rows() - first);
    poll_interrupt();
    if (!sparse) part.x.copy(first, count, x.data(), d);
    part.y.copy(first, count, y.data(), targets);
    part.weights(first, count, weights.data());
    for (Index i = 0; i < count; ++i) {
      const double weight = weights[i];
      if (!is_usable_weight(weight)) check_rows(part, first + i, 1);
      if (weight == 0) continue;
      if (sparse) sparse->for_each(first + i, [&](Index j, double v) { sums.add(j, v, weight); });
      for (Index j = 0; j < x.rows(); ++j) sums.add(j, x(j, i), weight);
      for (Index t = 0; t < targets; ++t) sums.add(d + t, y(t, i), weight);
      sums.add(d + targets, 1, weight);
    }
  }
  if (!(sums.sums.row(1).array().abs() <= kLargestValue).all() ||
      !(sums.sums.row(3).array() < square(kLargestValue)).all()) {
    check_rows(part, 0, part.rows());
    if (!sums.sums.allFinite()) refuse("a sum of squares would overflow. Rescale the data");
  }
  return sums.scales();
}

}  // namespace

LmsScales LmsScales::of(const Data& data) {
  constexpr Index kRowsInPart = 1 << 14;
  const Index columns = data.x.columns() + data.y.columns() + 1;
  if (data.x.sparse()) return scales_of_part(data);
  return add_up(data, kRowsInPart, 16.0 * double(columns), LmsScales{Matrix::Zero(3, columns)},
                [](const Data& part, Index) { return scales_of_part(part); });
}

LmsScales& LmsScales::operator+=(const LmsScales& other) {
  if (table.rows() != 3 || other.table.rows() != 3 || other.table.cols() != table.cols())
    refuse("the rows do not match the model");
  for (Index j = 0; j < table.cols(); ++j) {
    if (other.table(0, j) == 0) continue;
    table(0, j) += other.table(0, j);
    const double theirs = other.table(0, j) / table(0, j), mine = 1 - theirs;
    const double apart = other.table(1, j) - table(1, j);
    table(2, j) = std::hypot(std::sqrt(mine) * table(2, j), std::sqrt(theirs) * other.table(2, j),
                             std::sqrt(mine * theirs) * apart);
    table(1, j) += theirs * apart;
  }
  return *this;
}

double LmsScales::mean(Index column) const {
  return weight() > 0 ? table(0, column) / weight() * table(1, column) : 0;
}

Standardiser LmsScales::standardiser(Index features, bool may_centre) const {
  constexpr double kRounding = 16 * kEpsilon;
  if (table.rows() != 3 || table.cols() <= features) refuse("the rows do not match the model");
  Standardiser result{Vector::Zero(features), Vector::Zero(features)};
  for (Index j = 0; j < features; ++j) {
    if (table(0, j) == 0) continue;
    const double share = std::min(table(0, j) / weight(), 1.0);
    const double size = std::hypot(table(1, j), table(2, j));
    if (size < std::sqrt(kSmallestScatter))
      refuse("X, column ", j,
             ", varies by too little: its squares would underflow. Rescale the data");
    double scale = size;
    // An indicator of half the rows is common, so the line is drawn where rounding cannot move one.
    if (may_centre && share > 0.618) {
      const double zeros = share < 1 - kRounding ? 1 - share : 0;
      result.centre[j] = share * table(1, j);
      scale = std::sqrt(share) * std::hypot(table(2, j), std::sqrt(zeros) * table(1, j));
    }
    if (scale > kRounding * size) result.inverse[j] = 1 / scale;
  }
  return result;
}

}  // namespace bayeslin
