#include "moments.hpp"

#include "errors.hpp"
#include "kernels/householder.hpp"
#include "linalg.hpp"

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

Matrix Moments::scatter_of(const Matrix& spread, bool precise) {
  if (!precise) return spread;
  require_memory(double(spread.cols()), double(spread.cols()), kWorkingCopies);
  Matrix scatter = gram(spread);
  for (Index j = 0; j < spread.cols(); ++j) {
    if (scatter(j, j) == 0 && (spread.col(j).array() != 0).any()) scatter(j, j) = kTraceOfScatter;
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
  if (precise && !other.precise) spread = scatter();
  precise = precise && other.precise;
  if (weight == 0) {
    weight = other.weight;
    mean = other.mean;
    spread = precise ? other.spread : other.scatter();
    return;
  }

  // S = S₁ + S₂ + (W₁W₂ / W) δδᵀ, where δ is the difference of the means.
  const double total = weight + other.weight;
  const Vector difference = other.mean - mean;
  const Vector between = std::sqrt(weight * (other.weight / total)) * difference;
  if (precise) {
    Matrix added(other.spread.rows() + 1, columns());
    added.row(0) = between;
    added.bottomRows(other.spread.rows()) = other.spread;
    spread = stack(std::move(spread), added);
  } else {
    const Matrix converted = other.precise ? other.scatter() : Matrix();
    const Matrix& added = other.precise ? converted : other.spread;
    for (Index j = 0; j < columns(); ++j) {
      spread.col(j) += added.col(j) + between[j] * between;
      if (spread(j, j) == 0 && difference[j] != 0) spread(j, j) = kTraceOfScatter;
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
  Matrix factor = Matrix::Zero(precise ? spread.rows() : 0, length(from));
  for (Index j = 0; j < length(from); ++j) {
    if (from[j] < 0) continue;
    result.mean.origin[j] = mean.origin[from[j]];
    result.mean.offset[j] = mean.offset[from[j]];
    if (precise) factor.col(j) = spread.col(from[j]);
    for (Index i = 0; i < length(from) && !precise; ++i) {
      if (from[i] >= 0) result.spread(i, j) = spread(from[i], from[j]);
    }
  }
  if (precise) result.spread = stack(std::move(result.spread), factor);
  return result;
}

void Moments::require_finite() const {
  for (Index j = 0; j < columns(); ++j) {
    const double about_mean = precise ? spread.col(j).squaredNorm() : spread(j, j);
    if (about_mean + weight * square(mean.origin[j]) < 1e307) continue;
    refuse("the sum of squares of ", j < features ? "X" : "y", ", column ",
           j < features ? j : j - features, ", would overflow. Rescale the data or the weights");
  }
}

void Moments::validate() const {
  require_intact(features > 0 && targets > 0 && std::max(features, targets) <= spread.cols() &&
                     spread.cols() == columns() && mean.is_intact(columns()) &&
                     (precise ? spread.rows() <= columns() && (spread.rows() > 0 || weight == 0)
                              : spread.rows() == columns()),
                 "the shape of the moments");
  require_intact(rows >= 0 && weight >= 0 && std::isfinite(weight) && spread.allFinite() &&
                     (spread.rows() < columns() || spread.diagonal().minCoeff() >= 0),
                 "a value in the moments");
  require_finite();
}

}  // namespace bayeslin
