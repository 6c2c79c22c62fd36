#include "core/moments/indicators.hpp"

#include "core/base/errors.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/level_sums.hpp"

namespace bayeslin {
namespace {

struct Categorical {
  Segment codes;
  Index first;              // its first column among all the columns
  bool is_complete = true;  // every row has a level. The cells of an interaction leave some out
};

// Returns, in column l, the weighted sum of the numbers less `origin` over the rows of level l.
// Adds to `pairs` the weight of each pair of levels, on and above the diagonal.
Block sum_by_level(const Data& numbers, std::vector<Categorical>& categoricals,
                   const Vector& origin, Matrix& pairs) {
  constexpr Index kRows = 96;
  const Rows joined = numbers.x.beside(numbers.y);
  const Index width = joined.columns(), kinds = length(categoricals);
  Block by_columns(kRows, width), by_rows(width, kRows), sums(width, pairs.cols());
  sums.resize(width);
  Rows transposed("X", width);
  transposed.append({reinterpret_cast<const char*>(by_columns.column(0)), Dtype::f64,
                     8 * by_columns.stride(), 8, kRows});
  const Vector zeros = Vector::Zero(kRows);
  Vector weights(kRows);
  Matrix counted(kRows, kinds);
  Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic> levels(kRows, kinds);
  for (Index first = 0; first < numbers.rows(); first += kRows) {
    const Index count = std::min(kRows, numbers.rows() - first);
    poll_interrupt();
    joined.pack(first, count, origin.data(), by_columns);
    transposed.pack(0, width, zeros.data(), by_rows);
    numbers.weights(first, count, weights.data());
    for (Index c = 0; c < kinds; ++c) {
      for (Index i = 0; i < count; ++i) {
        const Index code = categoricals[c].codes.code(first + i);
        if (code < -1 || code >= categoricals[c].codes.columns) refuse("a code names no level");
        if (code < 0) categoricals[c].is_complete = false;
        levels(i, c) = categoricals[c].first + std::max<Index>(code, 0);
        counted(i, c) = code < 0 ? 0 : weights[i];
      }
      add_by_level(by_rows, count, &counted(0, c), &levels(0, c), sums);
      for (Index other = 0; other <= c; ++other) {
        for (Index i = 0; i < count; ++i)
          pairs(levels(i, other), levels(i, c)) += std::min(counted(i, other), counted(i, c));
      }
    }
  }
  return sums;
}

// The centred indicators of one categorical sum to zero. Taking its commonest level from that,
// rather than from counts that nearly cancel, keeps the digits, and makes a sole level exact.
void derive_commonest_level(const Categorical& categorical, Moments& moments) {
  const Index first = categorical.first, levels = categorical.codes.columns;
  auto shares = moments.mean.origin.segment(first, levels);
  Index commonest = 0;
  shares.maxCoeff(&commonest);
  shares[commonest] = 0;
  shares[commonest] = 1 - shares.sum();
  commonest += first;
  Matrix& scatter = moments.second_moments;
  scatter.col(commonest).setZero();
  scatter.row(commonest).setZero();
  Vector column = -scatter.middleCols(first, levels).rowwise().sum();
  column[commonest] = std::max(0.0, -column.segment(first, levels).sum());
  scatter.col(commonest) = column;
  scatter.row(commonest) = column;
}

}  // namespace

Moments with_indicators(const Moments& of_numbers, const Data& data) {
  const Data numbers{data.x.without_indicators(), data.y, data.weight};
  std::vector<Categorical> categoricals;
  Indices sources, number_columns, level_columns;
  for (const Segment& segment : data.x.segments()) {
    if (segment.indicators) categoricals.push_back({segment, length(sources)});
    for (Index j = 0; j < segment.columns; ++j) {
      (segment.indicators ? level_columns : number_columns).push_back(length(sources));
      sources.push_back(segment.indicators ? -1 : length(number_columns) - 1);
    }
  }
  for (Index t = 0; t < data.y.columns(); ++t) number_columns.push_back(length(sources) + t);

  Moments moments = of_numbers.with_features(sources);
  if (moments.weight == 0) return moments;
  Matrix& scatter = moments.second_moments;
  const Block by_level = sum_by_level(numbers, categoricals, of_numbers.mean.origin, scatter);

  const Vector counts = scatter.diagonal();
  for (const Index j : level_columns) {
    moments.mean.origin[j] = counts[j] / moments.weight;
    for (const Index i : level_columns) {
      if (i > j) break;
      scatter(j, i) = scatter(i, j) -= counts[i] * moments.mean.origin[j];
    }
    for (Index i = 0; i < length(number_columns); ++i) {
      scatter(number_columns[i], j) = scatter(j, number_columns[i]) =
          by_level.column(j)[i] - counts[j] * of_numbers.mean.offset[i];
    }
  }
  for (const Categorical& categorical : categoricals) {
    if (categorical.is_complete) derive_commonest_level(categorical, moments);
  }
  return moments;
}

}  // namespace bayeslin
