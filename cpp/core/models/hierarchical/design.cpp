#include "core/models/hierarchical/design.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin::hierarchical {
namespace {

Matrix triangle_of(const MatrixView& rows) {
  constexpr Index kLeastRows = 8192;
  const Index width = rows.cols(), step = std::max(kLeastRows, 8 * width);
  Matrix root = Matrix::Zero(width, width);
  if (width == 0) return root;
  const double flops = 2 * volume(rows.rows(), width + 8, width + 8);
  parallel_in_order(ceil_divide(rows.rows(), step), flops, [&](Index i) {
    Matrix part = Matrix::Zero(width, width);
    absorb_rows(part, rows.middleRows(i * step, std::min(step, rows.rows() - i * step)));
    return [&root, i, part = std::move(part)] {
      if (i > 0) return absorb_rows(root, part);
      root = part;
    };
  });
  return root;
}

Matrix stacked_rows(const MatrixView& top, const MatrixView& bottom) {
  Matrix both(top.rows() + bottom.rows(), top.cols());
  both.topRows(top.rows()) = top;
  both.bottomRows(bottom.rows()) = bottom;
  return both;
}

// Which of some columns are redundant, given the rounding of each. `dependence` is in their units.
RankReveal reveal_columns(const Matrix& columns, const Vector& rounding) {
  const Vector norms = column_norms(columns);
  const Vector inverse = (norms.array() > 0).select(norms.cwiseInverse(), 0);
  RankReveal found = reveal_by_reflections(
      columns * inverse.asDiagonal(), Matrix(columns.rows(), 0), rounding.cwiseProduct(inverse));
  for (Index j = 0; j < length(found.dropped); ++j) {
    for (Index i = 0; i < length(found.kept); ++i)
      found.dependence(i, j) *= norms[found.dropped[j]] * inverse[found.kept[i]];
  }
  return found;
}

Redundancy redundancy_of(const Matrix& columns, const Vector& rounding, const Vector& centre,
                         double weight) {
  constexpr double kSlack = 1e-6;  // of a feature's deviation
  RankReveal found = reveal_columns(columns, rounding);
  Vector slack(length(found.dropped));
  for (Index j = 0; j < slack.size(); ++j) {
    double size = std::abs(centre[found.dropped[j]]);
    for (Index i = 0; i < length(found.kept); ++i)
      size += std::abs(found.dependence(i, j) * centre[found.kept[i]]);
    slack[j] =
        8 * kEpsilon * size + kSlack * columns.col(found.dropped[j]).norm() / std::sqrt(weight);
  }
  return {std::move(found.kept), std::move(found.dropped), std::move(found.dependence), slack};
}

// `root` is that of all the rows of [1, X, y], centred.
Design::Term standard_term(Factor factor, const Matrix& root, const Vector& rounding,
                           const Vector& centre, const Options& options) {
  Design::Term term{std::move(factor), 0, {}, {}};
  const Index size = term.size();
  Matrix columns(root.rows(), size), uncentre = Matrix::Identity(size, size);
  Vector own_rounding = Vector::Zero(size);
  columns.col(0) = root.col(0);
  for (Index k = 1; k < size; ++k) {
    const Index j = term.varying[k - 1];
    columns.col(k) = root.col(1 + j);
    own_rounding[k] = rounding[1 + j];
    uncentre(0, k) = centre[j];
  }
  if (const Indices dropped = reveal_columns(columns, own_rounding).dropped; !dropped.empty()) {
    refuse("the slope of '", options.feature_names.at(term.varying.at(dropped[0] - 1)),
           "' cannot vary: that feature is constant, or a combination of the other varying ones");
  }
  const Matrix own = triangle_of(columns) / root(0, 0);
  term.map = invert_upper(own);
  term.axes = product(own, uncentre);
  return term;
}

}  // namespace

double Design::rounding_of(const VectorView& coef) const {
  return square(rounding_.dot(coef.cwiseAbs()));
}

Design::Design(Reduced reduced, std::vector<Factor> factors, const Options& options)
    : restricted(options.restricted),
      diagonal(options.diagonal),
      weight(reduced.weight),
      cells(reduced.groups),
      centre(reduced.centre) {
  const Index width = reduced.rows.cols(), d = width - 2, y = width - 1;
  Matrix root = triangle_of(stacked_rows(triangle_of(reduced.rows), reduced.pooled));
  const Vector norms = column_norms(root);
  for (Index j = 1; j < width; ++j) {
    const std::string name = j == y ? "y" : "feature '" + options.feature_names.at(j - 1) + "'";
    if (!(norms[j] < kLargestValue)) refuse(name, " is too large to square. Rescale it");
    if (norms[j] > 0 && norms[j] < kSmallestSquarable * norms[0])
      refuse(name, " varies by too little to square. Rescale it");
  }
  spread = norms.tail(d + 1) / norms[0];
  // Each value was rounded as it was stored, and plain moments lose more.
  rounding_ = Vector::Zero(width);
  rounding_.tail(d + 1) = kEpsilon * (4 * norms.tail(d + 1) + norms[0] * centre.cwiseAbs());
  if (!reduced.precise) rounding_.tail(d + 1) += std::sqrt(kEpsilon) * reduced.norms;
  if (rounding_[y] < kSmallestSquarable) rounding_[y] = kSmallestSquarable;

  // Without an intercept, the features and y are not centred.
  Matrix raw = Matrix::Identity(width, width);
  if (!options.fit_intercept) raw.row(0).tail(d + 1) = centre;
  const Matrix features = options.fit_intercept ? Matrix(root.block(1, 1, d + 1, d))
                                                : product(root, raw.middleCols(1, d));
  redundancy = redundancy_of(features, 4 * rounding_.segment(1, d), centre, weight);
  fixed = options.fit_intercept + length(redundancy.kept);
  if (!(weight > double(fixed))) {
    refuse("there are ", weight, " rows for ", fixed,
           " fixed effects, which leaves nothing to learn the variances from");
  }
  map = Matrix::Zero(width, fixed + 1);
  map(0, 0) = 1;
  for (Index i = 0; i < length(redundancy.kept); ++i)
    map.col(options.fit_intercept + i) = raw.col(1 + redundancy.kept[i]);
  map.col(fixed) = raw.col(y);

  // The noise is never less than the rounding of y, so an exact fit has a likelihood too.
  Matrix floor = Matrix::Zero(1, width);
  floor(0, y) = rounding_[y];
  const Matrix below = stacked_rows(reduced.pooled, floor);
  absorb_rows(root, floor);
  const Matrix total = triangle_of(product(root, map)), within = product(below, map);

  // Where the groups differ by far more than the noise, only the pooled rows carry much weight.
  const RankReveal inside = reveal_columns(within.leftCols(fixed), Vector::Zero(fixed));
  Matrix independent(within.rows(), length(inside.kept) + 1);
  for (Index i = 0; i < independent.cols(); ++i)
    independent.col(i) = within.col(i < length(inside.kept) ? inside.kept[i] : fixed);
  const double spare = reduced.pooled_weight - double(length(inside.kept));
  double ratio = 2;  // of the variance about a pooled fit to that of the noise
  if (spare >= 1) {
    const double left = triangle_of(independent).bottomRightCorner(1, 1)(0, 0);
    ratio = std::max(1.0, square(total(fixed, fixed) / left) * spare / (weight - double(fixed)));
  }
  const Matrix weighed = triangle_of(stacked_rows(within, total / std::sqrt(ratio)));
  map = product(map, invert_upper(weighed));
  for (Index j = 0; j < fixed; ++j) log_det -= std::log(weighed(j, j));

  Index columns = fixed + 1;
  for (Factor& factor : factors) {
    terms.push_back(standard_term(std::move(factor), root, 4 * rounding_, centre, options));
    terms.back().first = std::exchange(columns, columns + terms.back().size());
  }
  constexpr double kLeastExcess = 0.01;
  first_spread = std::sqrt(std::max(ratio - 1, kLeastExcess) / double(columns - fixed - 1));
  Matrix all = Matrix::Zero(width, columns);
  all.leftCols(fixed + 1) = map;
  for (const Term& term : terms) {
    for (Index k = 0; k < term.size(); ++k)
      all.row(k ? 1 + term.varying[k - 1] : 0).segment(term.first, term.size()) = term.map.row(k);
  }
  rows = product(reduced.rows, all);
  pooled = product(below, map);
}

}  // namespace bayeslin::hierarchical
