#include "core/inference/surface.hpp"

#include <utility>

#include "core/base/limits.hpp"
#include "core/data/pass.hpp"
#include "core/data/sample.hpp"
#include "core/kernels/hinges.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/posterior/row_map.hpp"

namespace bayeslin {
namespace {

constexpr Index kKnots = 11, kMostBasisNumbers = 100, kMostBasisColumns = 256;

Vector distinct_deciles(const Vector& values, const Vector& weights) {
  constexpr double kTied = 1e-9;  // of the range
  const Vector all = weighted_quantiles(values, weights, Vector::LinSpaced(kKnots, 0, 1));
  const double least_gap = std::max(kTied * (all[kKnots - 1] - all[0]), kTiny);
  Vector knots = all;
  Index count = 1;
  for (const double knot : all) {
    if (knot - knots[count - 1] > least_gap) knots[count++] = knot;
  }
  return knots.head(count);
}

}  // namespace

Matrix Surface::at(const Rows& rows) const {
  const Index d = origin.size(), count = functions();
  if (rows.columns() != d) refuse("X has ", rows.columns(), " features, but ", d, " are expected");
  Matrix linear(d, count + 1), out(rows.rows(), count + 1);
  linear.col(0) = coef;
  linear.rightCols(count) = slopes;
  Vector constants = Vector::Zero(count + 1);
  constants.tail(count) = heights.row(0);
  const SplitRows split(rows);
  const RowMap map(split, {origin, Vector::Zero(d)}, linear, constants, RowMap::Use::values);
  const Matrix plain_bends = split.plain_part(bends);
  const double flops = 2 * map.flops_per_row() + double(8 * kKnots * count);
  for_each_block(split.plain, split.plain_part(origin), flops, [&](Index capacity) {
    return [&, values = Block(capacity, count + 1)](Index first, Block& block,
                                                    Upcoming upcoming) mutable {
      const Index n = block.rows();
      map.apply(first, block, values, upcoming);
      std::copy_n(values.column(0), n, &out(first, 0));
      for (Index f = 0; f < count; ++f) {
        double* const sum = values.column(f + 1);
        for (Index j = 0; j < block.columns(); ++j) {
          if (plain_bends(j, f) != 0) add_magnitudes(plain_bends(j, f), block.column(j), n, sum);
        }
        for (Index k = 1; k < knots.size(); ++k) {
          add_ramp(knots[k - 1], knots[k], heights(k, f) - heights(k - 1, f), values.column(0), n,
                   sum);
        }
        // A sum of overflowed terms can be NaN, and is then given the largest value.
        for (Index i = 0; i < n; ++i)
          out(first + i, f + 1) = std::max(low[f], std::min(high[f], sum[i]));
      }
    };
  });
  return out;
}

void Surface::validate(Index features, Index count) const {
  bool is_intact = origin.size() == features && coef.size() == features && knots.size() > 0 &&
                   heights.rows() == knots.size() && heights.cols() == count &&
                   low.size() == count && high.size() == count;
  for (const Matrix* each : {&slopes, &bends})
    is_intact = is_intact && each->rows() == features && each->cols() == count && each->allFinite();
  for (Index k = 1; k < knots.size(); ++k) is_intact = is_intact && knots[k] > knots[k - 1];
  require_intact(is_intact && origin.allFinite() && coef.allFinite() && knots.allFinite() &&
                     heights.allFinite() && (high - low).allFinite() &&
                     (high - low).minCoeff() >= 0,
                 "the shape of the noise");
}

std::vector<std::pair<Index, Segment>> basis_segments(const Rows& rows) {
  const Index numbers = rows.without_indicators().columns();
  const bool takes_numbers = numbers <= kMostBasisNumbers;
  std::vector<std::pair<Index, Segment>> chosen;
  Index first = 0, size = kKnots + 2 * numbers * takes_numbers;
  for (const Segment& segment : rows.segments()) {
    if (segment.indicators ? size + segment.columns <= kMostBasisColumns : takes_numbers) {
      chosen.emplace_back(first, segment);
      size += segment.indicators * segment.columns;
    }
    first += segment.columns;
  }
  return chosen;
}

Index rows_for_basis(const Rows& rows, Index cells) {
  constexpr Index kRowsPerFeature = 10;  // enough to refit the mean on them
  constexpr Index kFewestRows = 1 << 14;
  Index size = kKnots;
  for (const auto& [first, segment] : basis_segments(rows))
    size += (segment.indicators ? 1 : 2) * segment.columns;
  return std::max({kFewestRows, cells / std::max(size, rows.without_indicators().columns()),
                   kRowsPerFeature * rows.columns()});
}

double typical_size(const Vector& residuals, const Vector& weights, double least_share) {
  const Vector sizes = residuals.cwiseAbs();
  return std::max(weighted_quantiles(sizes, weights, Vector::Constant(1, 0.75))[0],
                  least_share * sizes.dot(weights / weights.sum()));
}

SurfaceFit::SurfaceFit(const Rows& rows, const Vector& coef, Vector weights)
    : weights_(std::move(weights)), total_(weights_.sum()) {
  const Index d = rows.columns();
  if (coef.size() != d || weights_.size() != rows.rows() || !(total_ > 0))
    refuse("the rows do not match the fit");
  surface_ = {
      Vector::Zero(d), coef, Vector::Zero(1), Matrix(1, 0), Matrix(d, 0), Matrix(d, 0), {}, {}};
  fill_basis(rows);
  const bool is_even = weights_.minCoeff() == weights_.maxCoeff();
  const Matrix products = is_even ? Matrix(weights_[0] * gram(basis_))
                                  : gram(Matrix(weights_.cwiseSqrt().asDiagonal() * basis_));
  spectrum_ = symmetric_spectrum(products / total_);
  spectrum_.values = spectrum_.values.cwiseMax(0.0);
}

void SurfaceFit::fill_basis(const Rows& rows) {
  constexpr double kConstant = 1e-12, kConstantBend = 1e-6;  // a deviation, over the mean
  const Index n = rows.rows();
  const Vector shares = weights_ / total_;
  Rows chosen("X", n);
  Indices bent_places;
  for (const auto& [first, segment] : basis_segments(rows)) {
    chosen.append(segment);
    for (Index j = first; j < first + segment.columns; ++j) {
      if (!segment.indicators) bent_places.push_back(length(straight_));
      if (!segment.indicators) bent_.push_back(j);
      straight_.push_back(j);
    }
  }
  const Index bends_from = kKnots + length(straight_), size = bends_from + length(bent_);
  basis_.resize(n, size);
  means_ = Vector::Zero(size);
  factors_ = Vector::Ones(size);
  for_each_block(chosen, Vector::Zero(chosen.columns()), 0, [&](Index) {
    return [&](Index first, Block& block, Upcoming) {
      basis_.block(first, kKnots, block.rows(), block.columns()) = block.view();
    };
  });

  const auto centre = [&](Index j) {
    means_[j] = dot(&basis_(0, j), shares.data(), n);
    basis_.col(j).array() -= means_[j];
  };
  // Divide by the mean magnitude first, so that the squares are in range.
  const auto standardise = [&](Index j, double least) {
    auto column = basis_.col(j);
    const double magnitude = column.cwiseAbs().dot(shares);
    const bool varies = magnitude > std::max(least * std::abs(means_[j]), kTiny);
    factors_[j] =
        varies ? 1 / (magnitude * std::sqrt((column * (1 / magnitude)).cwiseAbs2().dot(shares)))
               : 0;
    column *= factors_[j];
  };
  parallel_for(length(straight_), 20.0 * double(n * size), [&](Index place) {
    const Index j = kKnots + place;
    centre(j);
    const auto found = std::lower_bound(bent_places.begin(), bent_places.end(), place);
    if (found == bent_places.end() || *found != place) return;
    const Index bend = bends_from + (found - bent_places.begin());
    basis_.col(bend) = basis_.col(j).cwiseAbs();
    standardise(j, kConstant);
    centre(bend);
    standardise(bend, factors_[j] > 0 ? kConstantBend : kInfinity);
    surface_.origin[straight_[place]] = std::exchange(means_[j], 0);
  });

  fitted_ = surface_.at(rows).col(0);
  const Vector& knots = surface_.knots = distinct_deciles(fitted_, weights_);
  surface_.heights.resize(knots.size(), 0);
  basis_.leftCols(kKnots).setZero();
  basis_.col(0).setOnes();
  for (Index k = 1; k < knots.size(); ++k) {
    add_ramp(knots[k - 1], knots[k], -1, fitted_.data(), n, &basis_(0, k - 1));
    add_ramp(knots[k - 1], knots[k], 1, fitted_.data(), n, &basis_(0, k));
  }
  for (Index k = 0; k < knots.size(); ++k) centre(k);
}

SurfaceFit::Regression SurfaceFit::regress(const Vector& target) const {
  constexpr double kLeastGain = 4;  // in twice the log evidence, over a flat function
  // This keeps the fit from coming close to interpolating the rows.
  constexpr double kRowsPerCoefficient = 8;
  constexpr double kLargestLogPenalty = 6, kLogStep = 0.5;
  constexpr int kPenalties = 41;
  const Index n = target.size(), size = basis_.cols();
  const Vector shares = weights_ / total_;
  Regression fit{shares.dot(target), kInfinity, Vector::Zero(size), {}};
  fit.values = Vector::Constant(n, fit.constant);
  const Vector weighted = shares.cwiseProduct(target - fit.values);
  const double variance = weighted.dot(target - fit.values);
  if (!(variance > square(kEpsilon * fit.constant))) return fit;

  std::vector<const double*> columns;
  for (Index j = 0; j < size; ++j) columns.push_back(&basis_(0, j));
  Vector products(size);
  dot_columns(columns.data(), size, weighted.data(), n, products.data());
  const Vector turned = transposed_product(spectrum_.vectors, products);
  const auto e = spectrum_.values.array();
  double least_cost = -kLeastGain;
  for (int step = 0; step < kPenalties; ++step) {
    const double a = std::exp(kLargestLogPenalty - kLogStep * step);
    if ((e / (e + a)).sum() * kRowsPerCoefficient > total_) break;
    const double left = 1 - (turned.array().square() / (e + a)).sum() / variance;
    const double cost = (total_ - 1) * std::log(std::max(left, kEpsilon)) + (1 + e / a).log().sum();
    if (!(cost < least_cost)) continue;
    least_cost = cost;
    fit.penalty = a;
  }
  if (fit.penalty == kInfinity) return fit;
  fit.coef = product(spectrum_.vectors, Vector(turned.array() / (e + fit.penalty)));
  add_columns(columns.data(), fit.coef.data(), size, n, fit.values.data());
  return fit;
}

// Returns each row's leverage, times the total weight.
Vector SurfaceFit::leverages_under(double penalty) const {
  // With so many rows, and so many for each column, the mean will do unless a level may be rare.
  constexpr Index kManyRows = 8000, kRowsForColumn = 100;
  const auto e = spectrum_.values.array();
  const bool has_levels = straight_.size() > bent_.size();
  if (!has_levels && basis_.rows() > std::max(kManyRows, kRowsForColumn * basis_.cols()))
    return Vector::Constant(basis_.rows(), 1 + (e / (e + penalty)).sum());
  const Vector roots = (e + penalty).rsqrt();
  const Matrix whiten = spectrum_.vectors * roots.asDiagonal();
  constexpr Index kRowsInCache = 192;
  const Index n = basis_.rows();
  Vector leverages = Vector::Ones(n);
  parallel_for(ceil_divide(n, kRowsInCache), 2 * volume(n, whiten.rows(), whiten.cols()),
               [&](Index task) {
                 const Index first = task * kRowsInCache, count = std::min(kRowsInCache, n - first);
                 const Matrix whitened = product(basis_.middleRows(first, count), whiten);
                 for (Index j = 0; j < whitened.cols(); ++j)
                   add_products(1, &whitened(0, j), &whitened(0, j), count, &leverages[first]);
               });
  return leverages;
}

Vector SurfaceFit::add(const Regression& fit, const Vector& target, bool leaves_out) {
  // The range leaves out a few rows at each end, since one odd row can lie far beyond the others.
  constexpr double kOddRows = 5, kOddShare = 0.002;
  const Index f = surface_.functions(), knots = surface_.knots.size();
  for (Matrix* each : {&surface_.heights, &surface_.slopes, &surface_.bends}) {
    each->conservativeResize(Eigen::NoChange, f + 1);
    each->col(f).setZero();
  }
  const Vector coef = fit.coef.cwiseProduct(factors_);
  surface_.heights.col(f) = coef.head(knots).array() + (fit.constant - coef.dot(means_));
  Index next = kKnots;
  for (const Index j : straight_) surface_.slopes(j, f) = coef[next++];
  for (const Index j : bent_) surface_.bends(j, f) = coef[next++];
  const double odd = std::min(kOddRows / total_, kOddShare);
  const Vector range = weighted_quantiles(fit.values, weights_, Eigen::Vector2d(odd, 1 - odd));
  surface_.low.conservativeResize(f + 1);
  surface_.high.conservativeResize(f + 1);
  surface_.low[f] = range[0];
  surface_.high[f] = range[1];

  const Vector values = fit.values.cwiseMax(range[0]).cwiseMin(range[1]);
  // A constant fit moves every row alike, so it favours none and needs no leave-one-out correction.
  if (!leaves_out || fit.penalty == kInfinity) return values;
  Vector leverages = leverages_under(fit.penalty);
  constexpr double kMostLeverage = 0.99;
  leverages = (leverages.cwiseProduct(weights_.cwiseMin(1.0)) / total_).cwiseMin(kMostLeverage);
  const Vector moves = leverages.array() / (1 - leverages.array()) * (target - fit.values).array();
  return (fit.values - moves).cwiseMax(range[0]).cwiseMin(range[1]);
}

Vector SurfaceFit::add_location(const Vector& residuals, bool leaves_out) {
  return add(regress(residuals), residuals, leaves_out);
}

Vector SurfaceFit::add_log_scale(const Vector& residuals, double typical, bool leaves_out) {
  // A residual of zero has no logarithm, and would draw the scale down without end.
  constexpr double kLeastSize = 1.0 / 300;  // of the typical
  // The ratio of a residual to the scale is capped at this.
  constexpr double kLargestRatio = 6;
  constexpr int kScoringSteps = 3;
  const Vector sizes = residuals.cwiseAbs().cwiseMax(kLeastSize * typical);
  const auto ratios = [&](const Vector& log_scales) -> Vector {
    return (sizes.array() * (-log_scales).array().exp()).min(kLargestRatio);
  };
  // Logarithms give a start that is near, however widely the scale ranges.
  Vector target = sizes.array().log();
  Regression fit = regress(target);
  fit.values.array() += std::log(ratios(fit.values).dot(weights_) / total_);
  for (int step = 0; step < kScoringSteps; ++step) {
    poll_interrupt();
    target = (fit.values + ratios(fit.values)).array() - 1;
    fit = regress(target);
  }
  return add(fit, target, leaves_out);
}

}  // namespace bayeslin
