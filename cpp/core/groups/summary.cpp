#include "core/groups/summary.hpp"

#include <memory>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/data/split_rows.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin::hierarchical {
namespace {

constexpr Index kGroupsAtOnce = 4096;  // between two looks for an interrupt
constexpr Index kRowsAhead = 16;       // a group's entries are fetched this early

void fetch_run(const double* start, Index count) {
  Prefetcher lines(start, 0, 0);
  lines.step = kCacheLine;
  for (Index done = 0; done < count + kPerCacheLine - 1; done += kPerCacheLine) lines.advance();
}

// Returns each group's heaviest row as a column. Of rows with equal weights, it takes the first.
Matrix anchor_rows(const Rows& joined, const Vector& weights, const Code* codes, Index groups) {
  Indices chosen(groups, -1);
  for (Index i = joined.rows() - 1; i >= 0; --i) {
    if (codes[i] < 0 || codes[i] >= groups) refuse("row ", i, " belongs to no group");
    Index& row = chosen[codes[i]];
    if (weights.size() == 0 || row < 0 || weights[i] >= weights[row]) row = i;
  }
  const Index width = joined.columns();
  Matrix anchors(width, groups);
  parallel_for(ceil_divide(groups, kGroupsAtOnce), 500.0 * double(groups), [&](Index task) {
    for (Index g = task * kGroupsAtOnce; g < std::min(groups, (task + 1) * kGroupsAtOnce); ++g)
      joined.copy(std::max<Index>(chosen[g], 0), 1, &anchors(0, g), width);
  });
  return anchors;
}

// `steps` holds each row less its group's anchor, as a column. `weights` may be null.
void add_to_groups(const Matrix& steps, const double* weights, const Code* codes,
                   Summary& summary) {
  const Index width = steps.rows(), count = steps.cols();
  for (Index i = 0; i < count; ++i) {
    if (i + kRowsAhead < count)
      fetch_run(&summary.table(0, codes[i + kRowsAhead]), summary.table.rows());
    const double weight = weights ? weights[i] : 1;
    const auto step = steps.col(i);
    double* sums = &summary.table(0, codes[i]);
    *sums++ += weight;
    Eigen::Map<Vector>(sums, width) += weight * step;
    for (const Index j : summary.varying)
      Eigen::Map<Vector>(sums += width, width) += (weight * step[j]) * step;
  }
}

// Turns sums about the anchors into means, and products about the anchors into products about the
// means.
void centre_groups(const Matrix& anchors, Summary& summary) {
  const Index width = summary.columns(), groups = summary.groups();
  Index heaviest = 0;
  summary.table.row(0).maxCoeff(&heaviest);
  summary.origin = anchors.col(heaviest);
  parallel_in_order(
      ceil_divide(groups, kGroupsAtOnce), volume(groups, width + 8, width + 8), [&](Index task) {
        const Index first = task * kGroupsAtOnce, count = std::min(kGroupsAtOnce, groups - first);
        Matrix drifts = Matrix::Zero(width, count);
        for (Index g = first; g < first + count; ++g) {
          const double weight = summary.weight(g);
          if (weight == 0) continue;
          Eigen::Map<Vector> mean(&summary.table(1, g), width);
          mean /= weight;
          double* products = mean.data();
          for (const Index j : summary.varying)
            Eigen::Map<Vector>(products += width, width) -= (weight * mean[j]) * mean;
          drifts.col(g - first) = std::sqrt(weight) * mean;
          mean += anchors.col(g) - summary.origin;
        }
        return [&summary, part = row_gram(drifts)] { summary.scatter -= part; };
      });
}

// Adds to the summary of the plain columns that of the large categoricals, without spelling out
// their indicators. `columns` says where each plain column of [X, y] is among all of them.
Summary with_large_categoricals(const Summary& plain, const Indices& columns, const Data& data,
                                const SplitRows& split, const Code* codes, const Indices& varying) {
  const Index width = data.x.columns() + 1, groups = plain.groups();
  Summary summary = Summary::empty(width, varying, groups);
  summary.scaling = plain.scaling;
  summary.origin(columns) = plain.origin;
  summary.table.row(0) = plain.table.row(0);
  for (Index k = 0; k <= length(varying); ++k) {
    summary.table.middleRows(1 + k * width, width)(columns, Eigen::all) =
        plain.table.middleRows(1 + k * plain.columns(), plain.columns());
  }

  const Rows joined = split.plain.beside(data.y);
  Matrix steps(plain.columns(), kGroupsAtOnce), with_plain = Matrix::Zero(plain.columns(), width);
  Matrix& scatter = summary.scatter;
  Vector weights(kGroupsAtOnce);
  Indices met;
  for (Index first = 0; first < data.rows(); first += kGroupsAtOnce) {
    poll_interrupt();
    const Index count = std::min(kGroupsAtOnce, data.rows() - first);
    joined.copy(first, count, steps.data(), steps.rows());
    data.weights(first, count, weights.data());
    for (Index i = 0; i < count; ++i) {
      const Index g = codes[first + i];
      steps.col(i) =
          weights[i] * (steps.col(i) - plain.origin - Numbers(plain.mean(g), steps.rows()));
      met.clear();
      for (const SplitRows::Categorical& each : split.large) {
        if (each.level(first + i) >= each.codes.columns) continue;
        const Index j = met.emplace_back(each.first + each.level(first + i));
        summary.table(1 + j, g) += weights[i];
        for (Index k = 0; k < length(varying); ++k)
          summary.table(1 + (k + 1) * width + j, g) += steps(plain.varying[k], i);
        with_plain.col(j) += steps.col(i);
        for (const Index other : met) scatter(other, j) += weights[i];
      }
    }
  }

  Indices levels;
  for (const SplitRows::Categorical& each : split.large) {
    for (Index j = 0; j < each.codes.columns; ++j) levels.push_back(each.first + j);
  }
  copy_upper_to_lower(scatter);
  const Vector totals = scatter.diagonal();
  for (Index g = 0; g < groups; ++g) {
    met.clear();
    double* const means = &summary.table(1, g);
    for (const Index j : levels)
      if (means[j] > 0) means[met.emplace_back(j)] /= summary.weight(g);
    for (const Index j : met) {
      for (const Index i : met) scatter(i, j) -= summary.weight(g) * (means[i] * means[j]);
    }
  }
  scatter(columns, Eigen::all) = with_plain;
  scatter(Eigen::all, columns) = with_plain.transpose();
  scatter(columns, columns) = plain.scatter;
  constexpr double kOnlyRounding = 1e-12;  // is left of a level that is constant within the groups
  for (const Index j : levels) {
    if (scatter(j, j) > kOnlyRounding * totals[j]) continue;
    scatter.row(j).setZero();
    scatter.col(j).setZero();
  }
  return summary;
}

}  // namespace

Summary Summary::empty(Index columns, Indices varying, Index groups) {
  constexpr double kCopies = 4;  // the summary, its rows in two forms, and the effects' covariance
  const char* const advice = "Use fewer groups or features, or let fewer slopes vary";
  for (const Index j : varying)
    if (j < 0 || j >= columns - 1) refuse("feature ", j, " cannot vary: X does not have it");
  const Index height = 1 + (1 + length(varying)) * columns;
  require_memory(double(groups), double(height), kCopies, advice);
  require_memory(double(columns), double(columns), 2 * kWorkingCopies, advice);
  return {std::move(varying), Vector::Zero(columns), Matrix::Zero(columns, columns),
          Matrix::Zero(height, groups)};
}

void Summary::validate() const {
  const auto is_feature = [&](Index j) { return j >= 0 && j < columns() - 1; };
  require_intact(columns() > 0 && scatter.rows() == columns() && scatter.cols() == columns() &&
                     table.rows() == 1 + (1 + length(varying)) * columns() &&
                     std::all_of(varying.begin(), varying.end(), is_feature),
                 "the shape of the summary");
}

void Summary::merge(const Summary& other, const Code* places, const Indices& sources) {
  const Index width = columns();
  if (length(sources) != width - 1) refuse("the summaries have different features");
  Indices from = sources, rows;
  for (const Index j : varying) {
    const auto found = std::find(other.varying.begin(), other.varying.end(), sources[j]);
    if (found == other.varying.end() && sources[j] >= 0) refuse("other features vary there");
    rows.push_back(sources[j] < 0 ? -1 : found - other.varying.begin());
  }
  from.push_back(other.columns() - 1);
  const auto entry = [&](const double* values, Index j) {
    return from[j] < 0 ? 0 : values[from[j]];
  };

  scaling += other.scaling;
  const bool is_first = !(table.row(0).sum() > 0);
  Vector apart(width), gap(width);
  for (Index j = 0; j < width; ++j) {
    if (is_first) origin[j] = entry(other.origin.data(), j);
    apart[j] = entry(other.origin.data(), j) - origin[j];
    for (Index i = 0; i < width && from[j] >= 0; ++i)
      scatter(i, j) += entry(&other.scatter(0, from[j]), i);
  }
  Matrix gaps(width, std::min(kGroupsAtOnce, other.groups()));
  for (Index first = 0; first < other.groups(); first += kGroupsAtOnce) {
    poll_interrupt();
    Index met = 0;
    for (Index g = first; g < std::min(other.groups(), first + kGroupsAtOnce); ++g) {
      if (other.weight(g) == 0) continue;
      if (places[g] < 0 || places[g] >= groups()) refuse("a group with rows has no place");
      double* const merged = &table(0, places[g]);
      const double share = other.weight(g) / (merged[0] + other.weight(g)),
                   joint = merged[0] * share;
      merged[0] += other.weight(g);
      for (Index j = 0; j < width; ++j) {
        gap[j] = entry(other.mean(g), j) + apart[j] - merged[1 + j];
        merged[1 + j] += share * gap[j];
      }
      for (Index k = 0; k < length(varying); ++k) {
        double* const sums = merged + 1 + (k + 1) * width;
        for (Index j = 0; j < width; ++j) {
          sums[j] += joint * gap[varying[k]] * gap[j] +
                     (rows[k] < 0 ? 0 : entry(other.products(g, rows[k]), j));
        }
      }
      if (joint > 0) gaps.col(met++) = std::sqrt(joint) * gap;
    }
    scatter += row_gram(gaps.leftCols(met));
  }
}

Summary summarise(const Data& data, const Code* codes, Index groups, const Indices& varying) {
  const SplitRows split(data.x, [&](Index first, Index levels) {
    const auto is_inside = [&](Index j) { return j >= first && j < first + levels; };
    return levels >= SplitRows::kManyLevels &&
           std::none_of(varying.begin(), varying.end(), is_inside);
  });
  if (!split.large.empty() && data.y.columns() == 1) {
    Indices columns = split.plain_columns(), slopes;
    for (const Index j : varying)
      slopes.push_back(std::find(columns.begin(), columns.end(), j) - columns.begin());
    columns.push_back(data.x.columns());
    Summary plain;
    try {
      plain = summarise({split.plain, data.y, data.weight, data.scaled}, codes, groups, slopes);
    } catch (const std::invalid_argument&) {
      check_rows(data, 0, data.rows());  // this names the column by its place among them all
      throw;
    }
    return with_large_categoricals(plain, columns, data, split, codes, varying);
  }
  const Rows joined = data.x.beside(data.y);
  const Index rows = data.rows(), width = joined.columns();
  if (data.y.columns() != 1) refuse("y has ", data.y.columns(), " targets, but must have one");
  Summary summary = Summary::empty(width, varying, groups);
  if (rows == 0) return summary;
  Vector weights(data.weight ? rows : 0);
  if (data.weight) {
    data.weights(0, rows, weights.data());
    if (!(weights.sum() <= kLargestValue) || weights.minCoeff() < 0) check_rows(data, 0, rows);
  }
  summary.scaling = Scaling::of(data);
  const Matrix anchors = anchor_rows(joined, weights, codes, groups);

  // Threads share the products of all the columns. The groups' own sums go in the rows' order.
  const Index chunk = std::max(kSecondLevelBytes / (8 * width), 2 * width);
  parallel_in_order(ceil_divide(rows, chunk), volume(rows, width + 8, width + 8), [&](Index task) {
    const Index first = task * chunk, count = std::min(chunk, rows - first);
    const Code* const chunk_codes = codes + first;
    const double* const weight = data.weight ? weights.data() + first : nullptr;
    const auto steps = std::make_shared<Matrix>(width, count);
    joined.copy(first, count, steps->data(), width);
    for (Index i = 0; i < count; ++i) {
      if (i + kRowsAhead < count) fetch_run(&anchors(0, chunk_codes[i + kRowsAhead]), width);
      steps->col(i) -= anchors.col(chunk_codes[i]);
    }
    Matrix products = weight ? row_gram(*steps * Numbers(weight, count).cwiseSqrt().asDiagonal())
                             : row_gram(*steps);
    return [&summary, steps, weight, chunk_codes, products = std::move(products)] {
      summary.scatter += products;
      add_to_groups(*steps, weight, chunk_codes, summary);
    };
  });
  if (!(summary.scatter.trace() + anchors.squaredNorm() < 0.25 * square(kLargestValue)))
    check_rows(data, 0, rows);
  centre_groups(anchors, summary);
  return summary;
}

Summary summarise(const GroupedMoments& plain, const Indices& varying) {
  const Index width = plain.columns();
  Summary summary = Summary::empty(width, varying, plain.groups());
  Index heaviest = 0;
  plain.table.row(1).maxCoeff(&heaviest);
  summary.origin = Numbers(plain[heaviest].origin(), width);
  for (Index g = 0; g < plain.groups(); ++g) {
    if (g % kGroupsAtOnce == 0) poll_interrupt();
    const GroupView group = plain[g];
    if (group.weight() == 0) continue;
    summary.scaling += plain.scaling(g);
    double* const group_column = &summary.table(0, g);
    group_column[0] = group.weight();
    for (Index j = 0; j < width; ++j) {
      group_column[1 + j] = (group.origin()[j] - summary.origin[j]) + group.offset()[j];
      for (Index k = 0; k < length(varying); ++k)
        group_column[1 + (k + 1) * width + j] = group.second_moment(varying[k], j);
      for (Index i = 0; i <= j; ++i) summary.scatter(i, j) += group.second_moment(i, j);
    }
  }
  copy_upper_to_lower(summary.scatter);
  return summary;
}

}  // namespace bayeslin::hierarchical
