#include "core/moments/moments.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

// A factor of the rows of `top` and `bottom` together. A square `top` must be triangular.
Matrix stack(Matrix top, const Matrix& bottom) {
  const Index columns = top.cols();
  if (top.rows() + bottom.rows() < columns) {
    require_memory(double(top.rows() + bottom.rows()), double(columns), kWorkingCopies);
    top.conservativeResize(top.rows() + bottom.rows(), columns);
    top.bottomRows(bottom.rows()) = bottom;
    return top;
  }
  if (top.rows() < columns) {
    require_memory(double(columns), double(columns), kWorkingCopies);
    Matrix root = Matrix::Zero(columns, columns);
    absorb_rows(root, top);
    top = std::move(root);
  }
  absorb_rows(top, bottom);
  return top;
}

}  // namespace

Moments Moments::empty(Index features, Index targets, bool precise) {
  const Index columns = features + targets;
  if (!precise) require_memory(double(columns), double(columns), kWorkingCopies);
  return {features,
          targets,
          0,
          0,
          Centre::zero(columns),
          precise,
          Matrix::Zero(precise ? 0 : columns, columns)};
}

Matrix Moments::scatter_of(const Matrix& second_moments, bool precise) {
  if (!precise) return second_moments;
  require_memory(double(second_moments.cols()), double(second_moments.cols()), kWorkingCopies);
  Matrix scatter = gram(second_moments);
  for (Index j = 0; j < second_moments.cols(); ++j) {
    if (scatter(j, j) == 0 && (second_moments.col(j).array() != 0).any())
      scatter(j, j) = kTraceOfScatter;
  }
  return scatter;
}

void Moments::merge(const Moments& other) {
  if (other.features != features || other.targets != targets) {
    refuse("cannot add moments of ", other.features, " features and ", other.targets,
           " targets to moments of ", features, " features and ", targets, " targets");
  }
  rows += other.rows;
  if (other.weight == 0) return;
  if (precise && !other.precise) second_moments = scatter();
  precise = precise && other.precise;
  if (weight == 0) {
    weight = other.weight;
    mean = other.mean;
    second_moments = precise ? other.second_moments : other.scatter();
    return;
  }

  const double total = weight + other.weight;
  const Vector difference = other.mean - mean;
  const Vector between = std::sqrt(weight * (other.weight / total)) * difference;
  if (precise) {
    Matrix added(other.second_moments.rows() + 1, columns());
    added.row(0) = between;
    added.bottomRows(other.second_moments.rows()) = other.second_moments;
    second_moments = stack(std::move(second_moments), added);
  } else {
    const Matrix converted = other.precise ? other.scatter() : Matrix();
    const Matrix& added = other.precise ? converted : other.second_moments;
    for (Index j = 0; j < columns(); ++j) {
      second_moments.col(j) += added.col(j) + between[j] * between;
      if (second_moments(j, j) == 0 && difference[j] != 0) second_moments(j, j) = kTraceOfScatter;
    }
  }
  // Stepping from the heavier side keeps a far-off row of little weight from costing digits.
  if (other.weight > weight) {
    mean = other.mean;
    mean.move(-(weight / total) * difference);
  } else {
    mean.move((other.weight / total) * difference);
  }
  weight = total;
  require_finite();
}

Moments Moments::with_features(const Indices& sources) const {
  Indices from = sources;
  for (const Index source : sources) {
    if (source < -1 || source >= features) refuse("there is no feature ", source);
  }
  for (Index t = 0; t < targets; ++t) from.push_back(features + t);
  Moments result = empty(length(sources), targets, precise);
  result.rows = rows;
  result.weight = weight;
  Matrix factor = Matrix::Zero(precise ? second_moments.rows() : 0, length(from));
  for (Index j = 0; j < length(from); ++j) {
    if (from[j] < 0) continue;
    result.mean.origin[j] = mean.origin[from[j]];
    result.mean.offset[j] = mean.offset[from[j]];
    if (precise) factor.col(j) = second_moments.col(from[j]);
    for (Index i = 0; i < length(from) && !precise; ++i) {
      if (from[i] >= 0) result.second_moments(i, j) = second_moments(from[i], from[j]);
    }
  }
  if (precise) result.second_moments = stack(std::move(result.second_moments), factor);
  return result;
}

void Moments::require_finite() const {
  for (Index j = 0; j < columns(); ++j) {
    const double about_mean = precise ? second_moments.col(j).squaredNorm() : second_moments(j, j);
    if (about_mean + weight * square(mean.origin[j]) < kLargestSquare) continue;
    refuse("the sum of squares of ", j < features ? "X" : "y", ", column ",
           j < features ? j : j - features, ", would overflow. Rescale the data or the weights");
  }
}

void Moments::validate() const {
  require_intact(
      features > 0 && targets > 0 && std::max(features, targets) <= second_moments.cols() &&
          second_moments.cols() == columns() && mean.is_intact(columns()) &&
          (precise
               ? second_moments.rows() <= columns() && (second_moments.rows() > 0 || weight == 0)
               : second_moments.rows() == columns()),
      "the shape of the moments");
  require_intact(
      rows >= 0 && weight >= 0 && std::isfinite(weight) && second_moments.allFinite() &&
          (second_moments.rows() < columns() || second_moments.diagonal().minCoeff() >= 0),
      "a value in the moments");
  require_finite();
}

}  // namespace bayeslin
