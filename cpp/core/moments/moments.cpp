#include "core/moments/moments.hpp"

#include <mutex>

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

std::mutex products_mutex;

std::shared_ptr<const Matrix> products_known_to(const Moments& moments) {
  const std::lock_guard lock(products_mutex);
  return moments.known_products->matrix;
}

// Returns a factor of the rows of `top` and `bottom` together, for these moments. A `top` of full
// height must be triangular.
Matrix stack(const Moments& moments, const Matrix& top, const Matrix& bottom) {
  const Index height = std::min(top.rows() + bottom.rows(), moments.full_height());
  moments.require_room(height);
  Matrix both(height, top.cols());
  if (height < moments.full_height()) {
    both.topRows(top.rows()) = top;
    both.bottomRows(bottom.rows()) = bottom;
    return both;
  }
  if (top.rows() == height) {
    both = top;
  } else {
    both.setZero();
    absorb_rows(both, top);
  }
  absorb_rows(both, bottom);
  return both;
}

}  // namespace

void Moments::require_room(Index height) const {
  if (targets <= features) return require_memory(double(height), double(columns()), kWorkingCopies);
  require_memory(double(height), double(columns()), kWorkingCopies, "Use fewer targets at a time");
}

Moments Moments::empty(Index features, Index targets, bool precise) {
  const Index columns = features + targets;
  Moments moments{features, targets, 0, 0, Centre::zero(columns), precise, {}};
  if (!precise) moments.require_room(columns);
  moments.second_moments.setZero(precise ? 0 : columns, columns);
  return moments;
}

std::shared_ptr<const Matrix> Moments::row_products() const {
  const auto known = products_known_to(*this);
  const Index size = second_moments.rows(), old = known ? known->rows() : 0;
  if (old == size && known) return known;
  const auto x = second_moments.leftCols(features);
  Matrix all = old == 0 ? row_gram(x) : Matrix(size, size);
  if (old > 0) {
    all.topLeftCorner(old, old) = *known;
    all.rightCols(size - old) = product(x, Matrix(x.bottomRows(size - old).transpose()));
    copy_upper_to_lower(all);
  }
  const auto formed = std::make_shared<const Matrix>(std::move(all));
  // The row products are cached only once rows have been added, as more are then likely to come.
  const std::lock_guard lock(products_mutex);
  if (known) known_products->matrix = formed;
  return formed;
}

Matrix Moments::scatter() const {
  if (!precise) return second_moments;
  if (targets_apart) refuse("these moments have no products of one target with another");
  require_room(columns());
  Matrix scatter = gram(second_moments);
  for (Index j = 0; j < second_moments.cols(); ++j) {
    if (scatter(j, j) == 0 && (second_moments.col(j).array() != 0).any())
      scatter(j, j) = kTraceOfScatter;
  }
  return scatter;
}

Moments Moments::merged(const Moments& other) const {
  // A precise factor is about to be replaced, and may be large, so it is not copied.
  const bool is_stacked = precise && other.precise && weight > 0 && other.weight > 0;
  Moments both{
      features,     targets, rows, weight, mean, precise, is_stacked ? Matrix() : second_moments,
      targets_apart};
  both.scaling = scaling;
  both.merge_onto(*this, other);
  return both;
}

void Moments::merge_onto(const Moments& before, const Moments& other) {
  if (other.features != features || other.targets != targets) {
    refuse("cannot add moments of ", other.features, " features and ", other.targets,
           " targets to moments of ", features, " features and ", targets, " targets");
  }
  rows += other.rows;
  if (other.weight == 0) return;
  if (scaling || other.scaling)
    scaling = {count() + other.count(), scaling.log_scales + other.scaling.log_scales};
  if (precise && !other.precise) second_moments = scatter();
  precise = precise && other.precise;
  const auto known = products_known_to(before);
  known_products = std::make_shared<KnownProducts>();
  if (other.targets_apart != targets_apart)
    refuse("cannot add moments that keep their targets apart to others");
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
    second_moments = stack(*this, before.second_moments, added);
    if (second_moments.rows() < full_height())
      known_products->matrix = known ? known : std::make_shared<const Matrix>();
  } else {
    const Matrix converted = other.precise ? other.scatter() : Matrix();
    const Matrix& added = other.precise ? converted : other.second_moments;
    for (Index j = 0; j < columns(); ++j) {
      second_moments.col(j) += added.col(j) + between[j] * between;
      if (second_moments(j, j) == 0 && difference[j] != 0) second_moments(j, j) = kTraceOfScatter;
    }
  }
  // Updating the mean from the heavier side keeps a far-off row of little weight from costing
  // digits.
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
  result.targets_apart = targets_apart;
  result.rows = rows;
  result.weight = weight;
  result.scaling = scaling;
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
  if (precise) result.second_moments = stack(result, result.second_moments, factor);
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
  scaling.validate();
  require_intact(features >= 0 && targets > 0 &&
                     std::max(features, targets) <= second_moments.cols() &&
                     second_moments.cols() == columns() && mean.is_intact(columns()) &&
                     (precise ? second_moments.rows() <= full_height() &&
                                    (second_moments.rows() > 0 || weight == 0)
                              : second_moments.rows() == columns() && !targets_apart),
                 "the shape of the moments");
  require_intact(
      rows >= 0 && weight >= 0 && std::isfinite(weight) && second_moments.allFinite() &&
          (second_moments.rows() < full_height() || second_moments.diagonal().minCoeff() >= 0),
      "a value in the moments");
  require_finite();
}

}  // namespace bayeslin
