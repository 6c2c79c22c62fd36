#include "core/groups/design.hpp"

#include <numeric>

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

// Finds which columns are redundant, given the rounding error of each. The result's `dependence` is
// in the columns' units.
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

void check_blocks(const Factor& factor) {
  Indices all;
  for (const Indices& block : factor.blocks) {
    if (block.empty() || !std::is_sorted(block.begin(), block.end()))
      refuse("a block must list its effects in rising order");
    all.insert(all.end(), block.begin(), block.end());
  }
  std::sort(all.begin(), all.end());
  Indices wanted(all.size());
  std::iota(wanted.begin(), wanted.end(), 1 + length(factor.varying) - length(all));
  if (all.empty() || all != wanted || all[0] < 0 || all[0] > 1)
    refuse("each varying slope must be in one block");
}

// Says of each feature whether it has a learned penalty.
std::vector<bool> learned_features(const Penalties& penalties) {
  std::vector<bool> is_learned(penalties.mean.size());
  for (Index i = 0; i < length(penalties.features); ++i)
    is_learned[penalties.features[i]] = penalties.learned.row(i).any();
  return is_learned;
}

}  // namespace

double WhitenedDesign::rounding_of(const VectorView& coef) const {
  return square(rounding_.dot(coef.cwiseAbs()));
}

// Returns the root of all the rows of [1, X, y], centred.
Matrix WhitenedDesign::measure(const Reduced& reduced, const Options& options) {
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
  return root;
}

// Sets the penalties and their centred rows. Returns those rows at a first guess of the strengths.
Matrix WhitenedDesign::pose_priors(const Matrix& root, const Reduced& reduced,
                                   const Options& options, const Priors& priors) {
  const Index d = centre.size() - 1;
  if (priors.plain == Priors::Plain::by_feature)
    refuse("prior_precision=\"ard\" takes no group terms. State a prior, or learn one with None");
  System sizes;
  sizes.factored = reduced.precise;
  sizes.has_intercept = options.fit_intercept;
  sizes.weight = weight;
  sizes.scaling = reduced.scaling;
  sizes.x_mean = {centre.head(d), Vector::Zero(d)};
  sizes.x_norms = std::sqrt(weight) * spread.head(d);
  for (Index j = 0; j < d && !options.fit_intercept; ++j)
    sizes.x_norms[j] = std::hypot(sizes.x_norms[j], std::sqrt(weight) * centre[j]);
  penalties = Penalties::of(priors, sizes);
  if (penalties.rows() > 0 && !restricted) {
    refuse("splines and priors need method=\"reml\": plain maximum likelihood takes the ",
           "coefficients for fixed numbers, which have no prior");
  }
  if (penalties.learned.cols() > 0 && !priors.noise && !(count > double(d + 1))) {
    refuse(
        "there are ", count, " rows for ", d + 1, " coefficients, which is too few to learn ",
        "their prior beside groups. Use fewer features, or give the splines fewer knots, with k");
  }
  penalty_rows = penalties.as_data();
  if (penalties.has_intercept_row()) penalty_rows.bottomRightCorner(1, d + 1) -= centre.transpose();
  const double left =
      count > double(2 * d + 2) ? root(d + 1, d + 1) : std::sqrt(weight) * spread[d];
  const double guess = priors.noise.value_or(square(std::max(left, rounding_[d + 1])) / count);
  const Vector strengths = penalties.learned.rowwise().sum() + guess * penalties.stated;
  if (!(strengths.array() < kLargestSquare).all())
    refuse("prior_precision times the noise variance overflows. Rescale the data");
  return strengths.cwiseSqrt().asDiagonal() * penalty_rows;
}

// Finds the redundant features, and makes `map` pick the others, with the learned ones last.
void WhitenedDesign::choose_fixed(const Matrix& root, const Options& options) {
  const Index width = root.cols(), d = width - 2;
  // Without an intercept, the features and y are not centred.
  Matrix raw = Matrix::Identity(width, width);
  if (!options.fit_intercept) raw.row(0).tail(d + 1) = centre;
  const Matrix features = options.fit_intercept ? Matrix(root.block(1, 1, d + 1, d))
                                                : product(root, raw.middleCols(1, d));
  redundancy = redundancy_of(features, 4 * rounding_.segment(1, d), centre, weight);
  const std::vector<bool> is_learned = learned_features(penalties);
  const Indices kept = redundancy.kept;
  Indices order(kept.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](Index i) { return !is_learned[kept[i]]; });
  redundancy.dependence = Matrix(redundancy.dependence(order, Eigen::all));
  for (Index i = 0; i < length(kept); ++i) redundancy.kept[i] = kept[order[i]];

  fixed = options.fit_intercept + length(kept);
  map = Matrix::Zero(width, fixed + 1);
  map(0, 0) = 1;
  for (Index i = 0; i < length(kept); ++i)
    map.col(options.fit_intercept + i) = raw.col(1 + redundancy.kept[i]);
  map.col(fixed) = raw.col(width - 1);
}

// `root` is that of all the rows of [1, X, y], centred.
void WhitenedDesign::add_term(Factor factor, const Matrix& root, const Options& options) {
  check_blocks(factor);
  Term term{
      std::move(factor), terms.empty() ? fixed + 1 : terms.back().first + terms.back().size(), {}};
  const Index size = term.size();
  Matrix columns(root.rows(), size), uncentre = Matrix::Identity(size, size);
  Vector rounding = Vector::Zero(size);
  columns.col(0) = root.col(0);
  for (Index k = 1; k < size; ++k) {
    const Index j = term.varying[k - 1];
    columns.col(k) = root.col(1 + j);
    rounding[k] = 4 * rounding_[1 + j];
    uncentre(0, k) = centre[j];
  }
  if (const Indices dropped = reveal_columns(columns, rounding).dropped; !dropped.empty()) {
    refuse("the slope of '", options.feature_names.at(term.varying.at(dropped[0] - 1)),
           "' cannot vary: that feature is constant, or a combination of the other varying ones");
  }
  const Matrix centred = triangle_of(columns) / std::sqrt(count);
  const Matrix uncentred = product(centred, uncentre);
  term.map = invert_upper(centred);
  Index first = 0;
  for (const Indices& effects : term.blocks) {
    const Matrix spanning = (effects[0] == 0 ? centred : uncentred)(Eigen::all, effects);
    Block block{length(terms), first, effects, {}, invert_upper(triangle_of(spanning))};
    block.axes = product(spanning, block.to_effects);
    for (Index j = first; j < first + block.size(); ++j) {
      for (Index i = j; i < first + block.size(); ++i) entries.push_back({block.term, i, j});
    }
    first += block.size();
    blocks.push_back(std::move(block));
  }
  terms.push_back(std::move(term));
}

WhitenedDesign::WhitenedDesign(Reduced reduced, std::vector<Factor> factors, const Options& options,
                               const Priors& priors)
    : restricted(options.restricted),
      weight(reduced.weight),
      count(reduced.count()),
      cells(reduced.groups),
      crossing(reduced.crossing),
      centre(reduced.centre) {
  const Index width = reduced.rows.cols(), y = width - 1;
  const Matrix of_data = measure(reduced, options);
  const Matrix of_priors = pose_priors(of_data, reduced, options, priors);
  Matrix root = of_data;
  if (of_priors.rows() > 0) absorb_rows(root, of_priors);
  choose_fixed(root, options);
  const double flat = double(fixed - penalties.rows());
  if (!(count > flat)) {
    refuse("there are ", count, " rows for ", flat,
           " fixed effects, which leaves nothing to learn the variances from");
  }

  // The noise is never less than the rounding of y, so an exact fit has a likelihood too.
  Matrix floor = Matrix::Zero(1, width);
  floor(0, y) = rounding_[y];
  const Matrix below = stacked_rows(reduced.pooled, floor);
  absorb_rows(root, floor);
  const Matrix total = triangle_of(product(root, map));
  const Matrix within = product(stacked_rows(below, of_priors), map);

  // Where the groups differ by far more than the noise, only the pooled rows carry much weight.
  const RankReveal inside = reveal_columns(within.leftCols(fixed), Vector::Zero(fixed));
  Matrix independent(within.rows(), length(inside.kept) + 1);
  for (Index i = 0; i < independent.cols(); ++i)
    independent.col(i) = within.col(i < length(inside.kept) ? inside.kept[i] : fixed);
  const double spare = reduced.pooled_count + double(penalties.rows() - length(inside.kept));
  double ratio = 2;  // of the variance about a pooled fit to that of the noise
  if (priors.noise) {
    ratio = std::max(1.0, square(total(fixed, fixed) / std::sqrt(*priors.noise)) / (count - flat));
  } else if (spare >= 1) {
    const double left = triangle_of(independent).bottomRightCorner(1, 1)(0, 0);
    ratio = std::max(1.0, square(total(fixed, fixed) / left) * spare / (count - flat));
  }
  const Matrix weighed = triangle_of(stacked_rows(within, total / std::sqrt(ratio)));
  const std::vector<bool> is_learned = learned_features(penalties);
  const Index learned = std::count_if(redundancy.kept.begin(), redundancy.kept.end(),
                                      [&](Index j) { return is_learned[j]; });
  Matrix whitening = weighed;
  auto unmixed = whitening.block(fixed - learned, fixed - learned, learned, learned);
  const Matrix mixed = unmixed;
  unmixed = column_norms(mixed).asDiagonal();
  // Adjust the column of y, so that unmixing does not change the rough fit subtracted from it.
  auto of_y = whitening.col(fixed).segment(fixed - learned, learned);
  if (learned > 0) of_y = unmixed * solve_upper(mixed, Matrix(of_y));
  map = product(map, invert_upper(whitening));
  for (Index j = 0; j < fixed; ++j) log_det -= std::log(whitening(j, j));
  noise = {priors.noise.value_or(square(y_scale()) / count), !priors.noise, y_scale()};

  for (Factor& factor : factors) add_term(std::move(factor), of_data, options);
  const Index columns = terms.back().first + terms.back().size();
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
  if (crossing) place_sums = transposed_product(map, reduced.place_sums);
  penalty_rows = product(penalty_rows, map);
}

}  // namespace bayeslin::hierarchical
