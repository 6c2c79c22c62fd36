#include "core/groups/reduced.hpp"

#include <numeric>

#include "core/base/parallel.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr Index kGroupsReducedAtOnce = 2048;
// A pivot below this share of its sum of squares is only rounding error.
constexpr double kLostPivot = 1e-13;

// Starts the reduced rows: it fills in everything but the rows after each group's first.
Reduced with_means(const Summary& summary) {
  const Index width = summary.columns(), groups = summary.groups();
  Reduced reduced;
  reduced.varying = summary.varying;
  reduced.groups = groups;
  reduced.scaling = summary.scaling;
  Vector sums = Vector::Zero(width);
  for (Index g = 0; g < groups; ++g) {
    reduced.weight += summary.weight(g);
    sums += summary.weight(g) * Numbers(summary.mean(g), width);
  }
  if (!(reduced.weight > 0)) refuse("there is nothing to fit: every weight is zero");
  reduced.centre = summary.origin + sums / reduced.weight;
  const Vector shift = summary.origin - reduced.centre;
  reduced.rows = Matrix::Zero((1 + length(summary.varying)) * groups, 1 + width);
  for (Index g = 0; g < groups; ++g) {
    const double root = reduced.rows(g, 0) = std::sqrt(summary.weight(g));
    for (Index j = 0; j < width; ++j)
      reduced.rows(g, 1 + j) = root * (summary.mean(g)[j] + shift[j]);
  }
  if (!summary.scatter.allFinite() || !reduced.centre.allFinite())
    refuse("the sums of squares overflow float64. Rescale the data");
  return reduced;
}

void count_pooled_rows(Reduced& reduced) {
  reduced.pooled_count = reduced.count();
  for (Index i = 0; i <= length(reduced.varying); ++i) {
    const double* const pivots =
        &reduced.rows(i * reduced.groups, i == 0 ? 0 : 1 + reduced.varying[i - 1]);
    reduced.pooled_count -= double((Numbers(pivots, reduced.groups).array() != 0).count());
  }
}

// Writes the first rows of the Cholesky factor of a group's scatter, with the varying features
// first. Each row is written as a column.
void factor_group(const Summary& summary, Index g, double* out) {
  const Index width = summary.columns();
  for (Index k = 0; k < length(summary.varying); ++k) {
    const Index pivot_column = summary.varying[k];
    Eigen::Map<Vector> row(out + k * width, width);
    row = Numbers(summary.products(g, k), width);
    const double whole = row[pivot_column];
    for (Index l = 0; l < k; ++l)
      row -= out[l * width + pivot_column] * Numbers(out + l * width, width);
    for (Index l = 0; l < k; ++l) row[summary.varying[l]] = 0;
    row *= row[pivot_column] > kLostPivot * std::abs(whole) ? 1 / std::sqrt(row[pivot_column]) : 0;
  }
}

// Returns a root of a scatter that rounding may have left a little indefinite.
Matrix root_of_scatter(const Matrix& scatter, const Vector& norms) {
  const Index width = scatter.cols();
  const Vector inverse = (norms.array() > 0).select(norms.cwiseInverse(), 0);
  Matrix scaled = inverse.asDiagonal() * scatter * inverse.asDiagonal();
  scaled.diagonal() = scaled.diagonal().cwiseMax(0.0);
  const RankReveal found = reveal_by_cholesky(scaled, Matrix(width, 0), Vector::Zero(width));
  const Matrix dependent = product(found.root, found.dependence);
  Matrix root = Matrix::Zero(length(found.kept), 1 + width);
  for (Index i = 0; i < length(found.kept); ++i)
    root.col(1 + found.kept[i]) = found.root.col(i) * norms[found.kept[i]];
  for (Index i = 0; i < length(found.dropped); ++i)
    root.col(1 + found.dropped[i]) = dependent.col(i) * norms[found.dropped[i]];
  return root;
}

}  // namespace

Reduced reduce(const Summary& summary) {
  const Index width = summary.columns(), groups = summary.groups();
  const Index slopes = length(summary.varying);
  Reduced reduced = with_means(summary);
  Matrix scatter = summary.scatter;
  reduced.norms = scatter.diagonal().cwiseMax(0.0).cwiseSqrt();
  const double flops = volume(groups * slopes, width + 8, width + 8);
  parallel_in_order(slopes ? ceil_divide(groups, kGroupsReducedAtOnce) : 0, flops, [&](Index task) {
    const Index first = task * kGroupsReducedAtOnce;
    const Index count = std::min(kGroupsReducedAtOnce, groups - first);
    Matrix rows(width, count * slopes);
    for (Index g = 0; g < count; ++g) {
      factor_group(summary, first + g, &rows(0, g * slopes));
      for (Index k = 0; k < slopes; ++k)
        reduced.rows.row((k + 1) * groups + first + g).tail(width) = rows.col(g * slopes + k);
    }
    return [&scatter, part = row_gram(rows)] { scatter -= part; };
  });
  for (const Index j : summary.varying) {
    scatter.row(j).setZero();
    scatter.col(j).setZero();
  }
  reduced.pooled = root_of_scatter(scatter, reduced.norms);
  count_pooled_rows(reduced);
  return reduced;
}

Reduced reduce(const std::vector<const Summary*>& levels, CrossTable table, Indices order) {
  const Index width = levels.at(0)->columns();
  for (Index f = 0; f < table.factors(); ++f) {
    const Summary& summary = *levels.at(f);
    if (summary.groups() != table.sizes[f] || summary.columns() != width ||
        !summary.varying.empty())
      refuse("the levels do not match the table");
  }
  Reduced reduced = reduce(*levels[0]);
  reduced.place_sums.setZero(1 + width, table.all_places());
  for (Index f = 1; f < table.factors(); ++f) {
    const Summary& summary = *levels[f];
    auto sums = reduced.place_sums.middleCols(table.first_place(f), table.sizes[f]);
    sums = summary.table;
    sums.bottomRows(width).colwise() += summary.origin - reduced.centre;
    sums.bottomRows(width) *= summary.table.row(0).asDiagonal();
  }
  const auto crossing = std::make_shared<Crossing>(Crossing{
      std::move(table), std::move(order), levels[0]->table.row(0), reduced.place_sums.row(0)});
  crossing->validate();
  reduced.crossing = crossing;
  return reduced;
}

Reduced reduce(const GroupedMoments& moments, const Indices& varying) {
  if (moments.targets != 1) refuse("y has ", moments.targets, " targets, but must have one");
  const Summary summary = summarise(moments, varying);  // if precise, only its means are of use
  if (!moments.precise) return reduce(summary);
  const Index width = moments.columns(), groups = moments.groups(), slopes = length(varying);
  Reduced reduced = with_means(summary);
  reduced.precise = true;
  Indices order = varying;
  for (Index j = 0; j < width; ++j)
    if (std::find(varying.begin(), varying.end(), j) == varying.end()) order.push_back(j);

  Matrix group_root(width, width), root(width, width), pooled = Matrix::Zero(width, width);
  Vector squares = Vector::Zero(width);
  for (Index g = 0; g < groups; ++g) {
    poll_interrupt();
    group_root.setZero();
    for (Index j = 0; j < width; ++j) {
      for (Index i = 0; i <= order[j]; ++i)
        group_root(i, j) = moments[g].second_moment(i, order[j]);
      squares[order[j]] += group_root.col(j).squaredNorm();
    }
    if (group_root.isZero(0)) continue;
    root.setZero();
    absorb_rows(root, group_root);
    for (Index k = 0; k < slopes; ++k) {
      for (Index j = k; j < width; ++j)
        reduced.rows((k + 1) * groups + g, 1 + order[j]) = root(k, j);
    }
    absorb_rows(pooled, root.bottomRows(width - slopes));
  }
  reduced.pooled = Matrix::Zero(width, 1 + width);
  for (Index j = 0; j < width; ++j) reduced.pooled.col(1 + order[j]) = pooled.col(j);
  reduced.norms = squares.cwiseSqrt();
  count_pooled_rows(reduced);
  return reduced;
}

}  // namespace bayeslin::hierarchical
