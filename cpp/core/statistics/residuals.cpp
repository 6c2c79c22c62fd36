#include "core/statistics/residuals.hpp"

#include <atomic>

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/hinges.hpp"
#include "core/kernels/power_sums.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

constexpr double kMeanSize = 0.7978845608028654;  // of a standard normal: √(2/π)

// The chance that a standard normal is further from zero.
double beyond(double normal) { return std::erfc(std::abs(normal) / std::sqrt(2.0)); }

// Returns the normal deviate that is as far out as `t`, whose law has this skewness and the shape
// of a χ² (Wilson and Hilferty, "The distribution of chi-square", 1931).
double as_normal(double t, double skewness) {
  return 6 / skewness * (std::cbrt(1 + skewness * t / 2) - 1) + skewness / 6;
}

// The scores with a mean of zero, no trend along the line, and a mean square of 1.
struct StandardScores {
  Vector z, line;  // the line is centred, and scaled as a standard normal would be
  const Vector& counts;
  double total, spare_share;

  double mean_of(const Vector& values) const {
    return dot(values.data(), counts.data(), counts.size()) / total;
  }
  double independent() const { return total * spare_share; }
};

StandardScores standard_scores(const Residuals& residuals, const Vector& line, double spare_share) {
  constexpr double kConstantLine = 1e-12;  // its spread, over its mean
  StandardScores made{residuals.scores, line, residuals.counts, residuals.counts.sum(),
                      spare_share};
  const double centre = made.mean_of(line);
  made.line.array() -= centre;
  made.z.array() -= made.mean_of(made.z);
  const double spread = made.mean_of(made.line.cwiseAbs()) / kMeanSize;
  if (spread > std::max(kConstantLine * std::abs(centre), kTiny)) {
    made.line /= spread;
    // A prior that shrinks leaves some of the line in the residuals.
    made.z -= made.mean_of(made.z.cwiseProduct(made.line)) / made.mean_of(made.line.cwiseAbs2()) *
              made.line;
  } else {
    made.line.setZero();
  }
  made.z /= std::sqrt(made.mean_of(made.z.cwiseAbs2()));
  return made;
}

// Tests whether the scores are smaller than the fit's noise says. They are if a few wild rows,
// which the sample lacks, hold much of its variance.
bool is_quieter_than_fit(const Residuals& residuals, const StandardScores& scores) {
  constexpr double kLeastGap = 0.05, kBeyondChance = 3.3;
  const double gap = 1 - scores.mean_of(residuals.scores.cwiseAbs2()) / scores.spare_share;
  return gap > std::max(kLeastGap, kBeyondChance * std::sqrt(2 / scores.independent()));
}

// Tests the mean size (Geary, 1935), the skewness, and how many rows a 90% interval misses.
bool has_other_shape(const StandardScores& scores) {
  constexpr double kChance = 1e-3, kEndOfNinety = 1.6448536269514722;
  const auto z = scores.z.array();
  const auto departs = [&](double gap, double variance, double least) {
    return std::abs(gap) > least &&
           beyond(gap / std::sqrt(variance / scores.independent())) < kChance;
  };
  const Vector misses = (z.abs() > kEndOfNinety).cast<double>();
  return departs(scores.mean_of(z.abs()) - kMeanSize, 0.0451, 0.015) ||
         departs(scores.mean_of(z.cube()), 6, 0.2) ||
         departs(scores.mean_of(misses) - 0.1, 0.0324, 0.008);
}

// Tests whether the scores' mean, or their mean size, differs between the tenths of the line.
bool differs_by_tenth(const StandardScores& scores) {
  constexpr double kChance = 1.5e-3, kFewestRows = 5, kLeastShift = 0.1, kLeastRelativeSize = 0.04;
  constexpr double kDeciles[] = {-1.282, -0.842, -0.524, -0.253, 0, 0.253, 0.524, 0.842, 1.282};
  // The edges are moved off the round values at which the levels of a balanced design would lie.
  constexpr double kOffTies = 1e-4;
  const Index n = scores.z.size();
  Vector tenths = Vector::Zero(n);
  for (const double edge : kDeciles)
    add_steps(edge + kOffTies, scores.line.data(), n, tenths.data());
  const double mean_size = scores.mean_of(scores.z.cwiseAbs());
  double counts[10] = {}, sums[10] = {}, sizes[10] = {};
  for (Index i = 0; i < n; ++i) {
    const int k = int(tenths[i]);
    counts[k] += scores.counts[i];
    sums[k] += scores.counts[i] * scores.z[i];
    sizes[k] += scores.counts[i] * (std::abs(scores.z[i]) - mean_size);
  }
  const auto departs = [&](const double* totals, double variance, double least) {
    double chi_square = 0, dof = -1;
    for (int k = 0; k < 10; ++k) {
      if (counts[k] < kFewestRows) continue;
      chi_square += square(totals[k]) / (counts[k] * variance) * scores.spare_share;
      dof += 1;
    }
    if (dof < 1 || (chi_square - dof) * variance < square(least) * scores.independent())
      return false;
    const double normal = as_normal((chi_square - dof) / std::sqrt(2 * dof), std::sqrt(8 / dof));
    return beyond(normal) < 2 * kChance;
  };
  return departs(sums, 1, kLeastShift) ||
         departs(sizes, 1 - square(kMeanSize), kLeastRelativeSize * kMeanSize);
}

// The score tests of Breusch and Pagan (1979), of z² on one column and on its square. The second
// compares a robust variance of the column's coefficient with the textbook's.
class TrendTest {
 public:
  TrendTest(const StandardScores& scores, Index columns)
      : scores_(scores),
        excess_(scores.counts.array() * (scores.z.array().square() - 1)),
        chance_(kChanceOfAll / double(2 * columns)) {}

  bool along(const double* column) const {
    constexpr double kConstant = 1e-12;  // a range, over the mean
    const Index n = excess_.size();
    const double centre = dot(column, scores_.counts.data(), n) / scores_.total;
    const Extent extent = extent_of(column, n);
    const double reach = std::max(extent.largest - centre, centre - extent.least);
    return reach > std::max(kConstant * std::abs(centre), kTiny) &&
           departs(power_sums(column, centre, 1 / reach, scores_.counts.data(), excess_.data(), n));
  }

  // Gives the answer that the levels' indicators would, as columns.
  bool among(const Segment& levels) const {
    Vector counts = Vector::Zero(levels.columns), excess = counts;
    for (Index i = 0; i < excess_.size(); ++i) {
      if (levels.code(i) < 0) continue;
      counts[levels.code(i)] += scores_.counts[i];
      excess[levels.code(i)] += excess_[i];
    }
    for (Index j = 0; j < levels.columns; ++j) {
      const double share = counts[j] / scores_.total;
      const auto power = [&](int k) {
        return counts[j] * std::pow(1 - share, k) +
               (scores_.total - counts[j]) * std::pow(share, k);
      };
      if (departs({power(2), power(3), power(4), power(6), excess[j], excess[j] * (1 - 2 * share)}))
        return true;
    }
    return false;
  }

 private:
  static constexpr double kChanceOfAll = 8e-3;

  bool departs(const PowerSums& sums) const {
    constexpr double kLeastTrend = 0.08;  // in the variance, for a deviation of the column
    constexpr double kLeastRatio = 0.1;   // by which the coefficient's variance changes
    constexpr double kTwoValued = 1e-9;
    const double n = scores_.total, mean = sums.second / n;
    if (!(sums.second > kTwoValued * sums.fourth) || !(mean > 0)) return false;
    if (std::abs(sums.linear) > kLeastTrend * std::sqrt(sums.second * n) &&
        is_significant(std::abs(sums.linear), sums.second, sums.third))
      return true;
    const double second = sums.fourth - n * square(mean);
    const double third = sums.sixth - 3 * sums.fourth * mean + 2 * n * mean * square(mean);
    return second > kTwoValued * sums.fourth &&
           std::abs(sums.quadratic) > kLeastRatio * sums.second &&
           is_significant(std::abs(sums.quadratic), second, std::abs(third));
  }

  // For a sum of z² - 1 under weights with these sums of squares and of cubes. A few rows may rule
  // it, so it is judged as if its long tail were on whichever side it fell.
  bool is_significant(double sum, double second, double third) const {
    constexpr double kLeastSkewness = 1e-3;
    const double t = sum * std::sqrt(scores_.spare_share / (2 * second));
    const double skewness = std::sqrt(8 / second) * third / second;
    return beyond(as_normal(t, std::max(skewness, kLeastSkewness))) < chance_;
  }

  const StandardScores& scores_;
  Vector excess_;
  double chance_;
};

bool has_trend(const StandardScores& scores, const Rows& rows) {
  constexpr Index kColumnsInTask = 8;  // a cache line of each row
  const TrendTest test(scores, rows.columns() + 1);
  if (test.along(scores.line.data())) return true;
  for (const Segment& segment : rows.segments()) {
    if (segment.indicators && test.among(segment)) return true;
  }
  const Rows numbers = rows.without_indicators();
  const Index n = rows.rows(), d = numbers.columns();
  const Vector no_shift = Vector::Zero(d);
  std::atomic<bool> is_found = false;
  parallel_for(ceil_divide(d, kColumnsInTask), 40.0 * double(n * d), [&](Index task) {
    if (is_found) return;
    const Index first = task * kColumnsInTask, width = std::min(kColumnsInTask, d - first);
    Block block(n, width);
    numbers.pack(0, n, first, width, no_shift.data(), block);
    for (Index j = 0; j < width; ++j) {
      if (test.along(block.column(j))) is_found = true;
    }
  });
  return is_found;
}

}  // namespace

Residuals Residuals::of(const Data& sample, const Vector& means, const Vector& deviations,
                        double noise_variance) {
  constexpr double kLeastSpare = 1e-6, kRounding = 1e3 * kEpsilon;
  const Index n = sample.rows();
  if (means.size() != n || (deviations.size() != n && deviations.size() != 0) ||
      sample.y.columns() != 1 || n == 0)
    refuse("each row needs a forecast");
  const Vector errors = sample.y.to_matrix().col(0) - means, scales = sample.scales();
  const Vector noise = std::sqrt(noise_variance) * scales;
  Residuals made;
  made.counts = made.frequencies = sample.frequencies();
  made.weights = made.frequencies.cwiseQuotient(scales.cwiseAbs2());
  made.scores = errors.cwiseQuotient(noise);
  made.means = means;
  made.errors = errors;
  made.leverages = Vector::Zero(n);
  made.is_rounding = !(errors.cwiseAbs().sum() > kRounding * means.cwiseAbs().sum());
  for (Index i = 0; i < deviations.size(); ++i) {
    const double leverage = square(deviations[i] / noise[i]) * std::min(made.frequencies[i], 1.0);
    if (1 - leverage > kLeastSpare) {
      made.scores[i] /= std::sqrt(1 - leverage);
      made.leverages[i] = leverage;
    } else {
      made.scores[i] = made.counts[i] = 0;
    }
  }
  return made;
}

void Residuals::leave_out_of_levels(const Vector& other_shares) {
  if (other_shares.size() != means.size()) refuse("each row needs a forecast");
  const Eigen::ArrayXd of_levels = leverages.array() * (1 - other_shares.array().square()).max(0.0);
  means.array() -=
      (leverages.array() > 0).select(errors.array() * of_levels / (1 - leverages.array()), 0);
}

void Residuals::remove_trend() {
  const StandardScores standard = standard_scores(*this, means, 1);
  const double mean = standard.mean_of(scores);
  const double spread = std::sqrt(standard.mean_of((scores.array() - mean).square()));
  if (standard.z.allFinite()) scores = mean + spread * standard.z.array();
}

bool Residuals::depart(const Rows& rows, const Vector& line, double spare_share) const {
  if (rows.rows() != scores.size() || line.size() != scores.size())
    refuse("the rows do not match the residuals");
  if (is_rounding || !(counts.sum() > 0)) return false;
  const StandardScores standard = standard_scores(*this, line, spare_share);
  if (!standard.z.allFinite()) return false;
  return is_quieter_than_fit(*this, standard) || has_other_shape(standard) ||
         differs_by_tenth(standard) || has_trend(standard, rows);
}

}  // namespace bayeslin
