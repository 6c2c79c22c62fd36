#include "core/statistics/calibration.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/base/limits.hpp"
#include "core/base/parallel.hpp"
#include "core/data/sample.hpp"
#include "core/kernels/hinges.hpp"
#include "core/posterior/left_out_rows.hpp"

namespace bayeslin {
namespace {

// Rescaled weights may sum to a whole number only up to rounding, which must not move a rank.
double settled(double weight) { return std::round(weight * 0x1p20) * 0x1p-20; }

constexpr Index kMostBins = 20;
// A range needs at least this many rows in all, and this many beyond each end.
constexpr double kRowsInRange = 300, kRowsBeyondEnd = 15;

// A score's cell is its sign, and the top bits of its magnitude plus 1/8: 256 to a power of two, up
// to 2⁹. The last cell holds all that are larger.
constexpr int kScoreBits = 8;
constexpr Index kFirstScoreCell = (1023 - 3) << kScoreBits, kCellsOfSign = 12 << kScoreBits;

Index cell_of_score(double score) {
  const double lifted = std::abs(score) + 0.125;
  std::int64_t bits;
  std::memcpy(&bits, &lifted, sizeof bits);
  const Index step =
      std::min<Index>((bits >> (52 - kScoreBits)) - kFirstScoreCell, kCellsOfSign - 1);
  return kCellsOfSign + (step ^ -Index(score < 0));
}

// Counts in from one end to the cell in which the cumulative weight reaches `rank`. Returns that
// cell's outer score and its weight.
std::pair<double, double> score_of_rank(const MatrixView& cells, double sign, double rank) {
  if (rank < 1) return {sign * kInfinity, 0};
  std::vector<std::pair<double, double>> sorted;
  for (Index i = 0; i < cells.rows(); ++i)
    sorted.emplace_back(-sign * cells(i, sign > 0), cells(i, 2));
  std::sort(sorted.begin(), sorted.end());
  size_t i = 0;
  for (double beyond = sorted[0].second; settled(beyond) < rank && i + 1 < sorted.size();)
    beyond += sorted[++i].second;
  return {-sign * sorted[i].first, sorted[i].second};
}

bool is_tie(double of_cell, double of_range) {
  constexpr double kFewestTied = 8, kTiedShare = 0.03;
  return of_cell >= std::max(kFewestTied, kTiedShare * of_range);
}

}  // namespace

double independent_errors(const Posterior& smoother) {
  const double n = smoother.row_weight(), d = double(smoother.precision->rank());
  const double spent =
      smoother.has_intercept + smoother.precision->effective_coefficients(smoother.prior);
  return std::max({n - spent, d > n ? n * (d - n) / d : 0, 1.0});
}

Calibrator::Calibrator(const Data& sample, const Vector& errors, const Vector& coef,
                       bool is_whole) {
  constexpr double kLeastShareOfMean = 1e-10;
  // Errors are clipped at this many typical sizes when the location is fitted.
  constexpr double kFarthest = 12;
  // On fewer rows, a fitted location and scale would make the scores look too small.
  constexpr double kRowsForShape = 100;
  if (errors.size() != sample.rows()) refuse("each row needs an error");
  const auto is_lost = errors.array().isNaN();
  const Vector weights = is_lost.select(0, sample.frequencies());
  const double total = weights.sum();
  Vector known = is_lost.select(0, errors);
  const double typical = total > 0 ? typical_size(known, weights, kLeastShareOfMean) : 0;
  made_.unit = typical > kTiny ? typical : 1;
  known /= made_.unit;

  const bool has_shape = total >= kRowsForShape && typical > kTiny;
  const Index d = coef.size();
  const Matrix flat = Matrix::Zero(d, 2);
  made_.shape = {Vector::Zero(d), coef,           Vector::Zero(1), Matrix::Zero(1, 2), flat, flat,
                 Vector::Zero(2), Vector::Zero(2)};
  Matrix shapes = Matrix::Zero(sample.rows(), 3);
  if (has_shape) {
    SurfaceFit fit(sample.x, coef, weights);
    shapes.col(0) = fit.fitted();
    shapes.col(1) = fit.add_location(known.cwiseMax(-kFarthest).cwiseMin(kFarthest), is_whole);
    shapes.col(2) = fit.add_log_scale(known - shapes.col(1), 1, is_whole);
    made_.shape = fit.surface();
  }
  if (has_shape && (!is_whole || total >= 2 * kRowsInRange)) {
    const Vector shares = Vector::LinSpaced(kMostBins - 1, 1, kMostBins - 1) / double(kMostBins);
    edges_ = weighted_quantiles(shapes.col(0), weights, shares);
  }
  made_.counts = made_.centres = Vector::Zero(edges_.size() + 1);
  cells_.resize(size_t(made_.counts.size() * 2 * kCellsOfSign));
  if (is_whole) counting(shapes, errors, weights)();
}

void Calibrator::add(const Data& data, const Posterior& smoother, const LinearFunction& fit) {
  // A part is small enough to stay in cache while its errors, locations and scales are computed,
  // and large enough to repay setting up their maps.
  constexpr Index kRowsInCache = 1024;
  const Index n = data.rows(), d = data.x.columns(), step = std::max(kRowsInCache, d * d / 2);
  parallel_in_order(ceil_divide(n, step), double(n) * square(double(d + 16)), [&](Index task) {
    const Data part = data.slice(task * step, std::min(step, n - task * step));
    const Vector errors = studentised_residuals(smoother, part, fit);
    return counting(made_.shape.at(part.x), errors, part.frequencies());
  });
}

std::function<void()> Calibrator::counting(const Matrix& shapes, const Vector& errors,
                                           Vector weights) {
  const Index n = errors.size();
  Vector scores =
      (errors.array() / made_.unit - shapes.col(1).array()) * (-shapes.col(2)).array().exp();
  Vector bins = Vector::Zero(n), centres = Vector::Zero(made_.centres.size());
  for (const double edge : edges_) add_steps(edge, shapes.data(), n, bins.data());
  Indices places(n);
  for (Index i = 0; i < n; ++i) {
    const Index bin = Index(bins[i]);
    if (std::isnan(scores[i])) weights[i] = 0;
    places[i] = bin * 2 * kCellsOfSign + cell_of_score(scores[i]);
    centres[bin] += weights[i] * shapes(i, 0);
  }
  return [this, scores = std::move(scores), weights = std::move(weights),
          places = std::move(places), centres = std::move(centres)] {
    made_.centres += centres;
    for (Index i = 0; i < scores.size(); ++i) {
      constexpr Index kAhead = 16;
      if (i + kAhead < scores.size())
        Prefetcher(&cells_[size_t(places[i + kAhead])], 0, 0).advance();
      if (!(weights[i] > 0)) continue;
      Cell& cell = cells_[size_t(places[i])];
      cell = {std::min(cell.least, scores[i]), std::max(cell.largest, scores[i]),
              cell.weight + weights[i]};
    }
  };
}

Calibration Calibrator::result() const {
  Calibration made = made_;
  made.cells.resize(
      std::count_if(cells_.begin(), cells_.end(), [](const Cell& cell) { return cell.weight > 0; }),
      3);
  Index next = 0;
  for (Index bin = 0; bin < made.counts.size(); ++bin) {
    made.starts.push_back(next);
    for (Index i = 0; i < 2 * kCellsOfSign; ++i) {
      const Cell& cell = cells_[size_t(bin * 2 * kCellsOfSign + i)];
      if (cell.weight > 0) made.cells.row(next++) << cell.least, cell.largest, cell.weight;
      made.counts[bin] += cell.weight;
    }
    if (made.counts[bin] > 0) made.centres[bin] /= made.counts[bin];
  }
  made.starts.push_back(next);
  return made;
}

Matrix Calibration::ends(double level, bool shares_misses) const {
  constexpr double kRounding = 1e-9;  // 1 - 0.9 is a little less than 0.1
  const double tail = (1 - level) / 2 * (1 + kRounding);
  const double enough = std::max(kRowsInRange, kRowsBeyondEnd / tail);
  const Index bins = counts.size();
  Indices bounds{0};
  for (Index bin = 1; bin < bins; ++bin) {
    const double before = counts.segment(bounds.back(), bin - bounds.back()).sum();
    if (before >= enough && counts.tail(bins - bin).sum() >= enough) bounds.push_back(bin);
  }
  bounds.push_back(bins);

  constexpr double kClearance = 0.03;
  Matrix found(length(bounds) - 1, 3);
  std::vector<std::tuple<Index, Index, double>> ties;
  for (Index k = 0; k < found.rows(); ++k) {
    const Index from = bounds[k], size = bounds[k + 1] - from;
    const double weight = counts.segment(from, size).sum();
    // If every range rounded its rank down, the total coverage would be higher than the level asks.
    const double rank = std::floor((settled(weight) + 1) * tail + (found.rows() > 1 ? 0.5 : 0));
    const auto range_cells = cells.middleRows(starts[from], starts[from + size] - starts[from]);
    found(k, 0) =
        weight > 0 ? counts.segment(from, size).dot(centres.segment(from, size)) / weight : 0;
    for (const Index side : {1, 2}) {
      const double sign = side == 1 ? -1 : 1;
      const auto [score, tied] = score_of_rank(range_cells, sign, rank);
      found(k, side) = score;
      if (is_tie(tied, weight)) ties.emplace_back(k, side, sign * score);
    }
  }
  // Each range's end is shrunk towards the end for all the rows. The more that chance explains the
  // differences between the ranges' miss rates at that common end, the more they shrink (James and
  // Stein's factor, on Pearson's χ²).
  for (Index side = 1; side <= 2 && found.rows() > 1; ++side) {
    const double sign = side == 1 ? -1 : 1;
    const double pooled =
        score_of_rank(cells, sign, std::floor((settled(counts.sum()) + 1) * tail)).first;
    double chi_square = 0;
    for (Index k = 0; k < found.rows(); ++k) {
      double weight = 0, missed = 0;
      for (Index i = starts[bounds[k]]; i < starts[bounds[k + 1]]; ++i) {
        weight += cells(i, 2);
        missed += sign * cells(i, side - 1) >= sign * pooled ? cells(i, 2) : 0;
      }
      chi_square += square(missed - tail * weight) / (tail * (1 - tail) * weight);
    }
    const double kept = std::max(1 - double(found.rows() - 1) / chi_square, 0.0);
    found.col(side) = pooled + kept * (found.col(side).array() - pooled);
  }
  // If many rows tie at the score of an end, a new row may fall just beyond it, and then so do all
  // the rows like it. So that end is moved clear of the tie, and the interpolation to the
  // neighbouring ranges may not move it back.
  for (const auto& [k, side, outward] : ties) {
    const double sign = side == 1 ? -1 : 1, clear = outward + kClearance * (1 + std::abs(outward));
    for (Index j = std::max<Index>(k - 1, 0); j < std::min(k + 2, found.rows()); ++j)
      found(j, side) = sign * std::max(sign * found(j, side), clear);
  }
  for (Index k = 0; k < found.rows() && shares_misses; ++k) {
    const auto of_range =
        cells.middleRows(starts[bounds[k]], starts[bounds[k + 1]] - starts[bounds[k]]);
    const double weight = of_range.col(2).sum();
    const double below = (of_range.col(0).array() < found(k, 1)).select(of_range.col(2), 0).sum();
    const double above = (of_range.col(1).array() > found(k, 2)).select(of_range.col(2), 0).sum();
    constexpr double kBeyondChance = 2.5;  // deviations of a count
    if (std::min(below, above) > tail * weight - kBeyondChance * std::sqrt(tail * weight)) continue;
    const Index side = below < above ? 2 : 1;
    const double sign = side == 1 ? -1 : 1;
    const auto [score, tied] =
        score_of_rank(of_range, sign, std::floor(2 * tail * weight - std::min(below, above)));
    const double outward = sign * score,
                 clearance = is_tie(tied, weight) ? kClearance * (1 + std::abs(outward)) : 0;
    if (outward + clearance > sign * found(k, 3 - side))
      found(k, side) = sign * std::min(sign * found(k, side), outward + clearance);
  }
  return found;
}

Matrix Calibration::interval(const Matrix& shapes, const Vector& means, const Vector& spreads,
                             const Vector& extra, const Matrix& ends) const {
  // A y that ties with an end should be inside, however the arithmetic has rounded.
  constexpr double kRounding = 64 * kEpsilon;
  const Index n = shapes.rows();
  if (means.size() != n || spreads.size() != n || extra.size() != n || ends.rows() == 0 ||
      ends.cols() != 3)
    refuse("each row needs a forecast");
  const Vector scales = shapes.col(2).array().exp();
  Matrix bounds(n, 2);
  for (const Index side : {0, 1}) {
    auto out = bounds.col(side);
    out.setConstant(ends(0, side + 1));
    for (Index k = 1; k < ends.rows(); ++k) {
      const double to = std::max(ends(k, 0), ends(k - 1, 0) + kTiny);
      if (to > ends(k - 1, 0))
        add_ramp(ends(k - 1, 0), to, ends(k, side + 1) - ends(k - 1, side + 1), shapes.data(), n,
                 out.data());
    }
    const double sign = side ? 1 : -1;
    for (Index i = 0; i < n; ++i) {
      const double size = unit * spreads[i], reach = sign * scales[i] * out[i];
      const double more = extra[i] / size;
      const double widened = reach > 0 ? std::sqrt(square(reach) + square(more)) : reach + more;
      const double offset = size * (shapes(i, 1) + sign * (extra[i] == 0 ? reach : widened));
      const double slack = kRounding * (std::abs(means[i]) + std::abs(offset)) + kTiny;
      out[i] = std::isfinite(offset) ? means[i] + offset + sign * slack : sign * kInfinity;
    }
  }
  return bounds;
}

void Calibration::validate() const {
  shape.validate(shape.origin.size(), 2);
  const Index bins = counts.size();
  require_intact(bins > 0 && centres.size() == bins && length(starts) == bins + 1 &&
                     starts[0] == 0 && starts.back() == cells.rows() && cells.cols() == 3 &&
                     std::is_sorted(starts.begin(), starts.end()),
                 "the shape of the calibration");
  bool is_intact = unit > 0 && std::isfinite(unit) && counts.allFinite() && centres.allFinite() &&
                   !cells.hasNaN();
  for (Index bin = 0; bin < bins; ++bin)
    is_intact =
        is_intact && counts[bin] >= 0 && (counts[bin] > 0) == (starts[bin + 1] > starts[bin]);
  require_intact(is_intact, "a value in the calibration");
}

}  // namespace bayeslin
