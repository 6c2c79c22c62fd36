#include "core/stream/matcher.hpp"

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/glm/links.hpp"
#include "core/glm/special.hpp"
#include "core/kernels/exponentials.hpp"

namespace bayeslin {
namespace {

const char* const kFamilyNames[] = {"", "binomial", "poisson", "gamma"};

// The variance of an η that nothing bounds yet, and the most that forgetting may leave it.
constexpr double kUnboundedEta = 4, kWidestEta = 25;
// Variances of η: beyond the first, a residual says little of the dispersion, and beyond the
// second, a gamma's forecast is too poor to learn from.
constexpr double kWide = 0.25, kWideForGamma = 1;

}  // namespace

Matcher::Matcher(const StreamOptions& options)
    : family_(StreamFamily(options.family)),
      link_(glm::Link(options.link)),
      has_intercept_(options.fit_intercept),
      forgets_(options.ways_to_forget() > 0) {
  const bool is_binomial = family_ == StreamFamily::binomial;
  require_intact(options.family > 0 && options.family <= Index(StreamFamily::gamma) &&
                     (is_binomial ? glm::is_bounded(link_) : link_ == glm::Link::log) &&
                     options.noise,
                 "the stream's family");
  likelihood_ = glm::make_likelihood({kFamilyNames[options.family], link_});
}

void Matcher::start_from(double dispersion, double count) {
  constexpr double kFewestRows = 30;  // a fit has judged its dispersion on many groups
  seen_ = std::max(count, kFewestRows);
  mean_square_ = dispersion;
  scatter_ = 2 * square(dispersion);
}

void Matcher::restore() const {
  require_intact(seen_ >= 0 && mean_square_ > 0 && scatter_ >= 0 && exposure_ > 0 &&
                     std::isfinite(seen_ + mean_square_ + scatter_ + exposure_),
                 "the stream's dispersion");
}

void Matcher::require_target(double y, double weight, Index row) const {
  const char* rule = weight > 0 ? likelihood_->requirement(y) : nullptr;
  if (!rule) return;
  if (family_ == StreamFamily::binomial) rule = "from 0 to 1. Give any trials as the weight";
  if (family_ == StreamFamily::gamma) rule = "above 0";
  refuse("y holds ", format_number(y, "%.10g"), row < 0 ? "" : " at row " + as_text(row),
         ", but a ", kFamilyNames[Index(family_)], " target must be ", rule);
}

double Matcher::dispersion() const {
  constexpr double kBeyondChance = 3, kLongestMemory = 1e4;
  if (family_ == StreamFamily::gamma) return mean_square_;
  if (!(mean_square_ > 1)) return 1;
  const double excess = std::min(mean_square_ - 1, 2.0) * mean_square_;
  return square(excess) * std::min(seen_, kLongestMemory) > square(kBeyondChance) * 2 * scatter_
             ? mean_square_
             : 1;
}

// Row n counts in proportion to n², so that the first guess, and the first rows, soon vanish. The
// dispersion widens the belief about η, which can make the next residual larger still. So a row
// counts for little while that belief is wide, and no row can do more than double the dispersion.
void Matcher::learn_dispersion(double residual_square, double variance, double weight,
                               double count) {
  constexpr double kShortestMemory = 100, kLeast = 1e-24, kWeightMemory = 20;
  // A count's weight is its exposure, and the row is still one row.
  if (family_ == StreamFamily::poisson) {
    exposure_ += (weight - exposure_) / std::min(seen_ + 1, kWeightMemory);
    count /= exposure_;
    weight = 1;
  }
  const double trust = 1 / (1 + square(variance / kWide));
  weight *= trust;
  seen_ = std::min(seen_ + weight, std::max(3 * count, kShortestMemory));
  const double rate = std::min(3 * weight / (seen_ + 3), 0.75);
  const double surprise =
      std::min(residual_square - mean_square_, trust * std::max(mean_square_, 1.0) / rate);
  mean_square_ = std::clamp(mean_square_ + rate * surprise, kLeast, 1e100);
  scatter_ += rate * ((1 - rate) * square(surprise) - scatter_);
}

Matcher::Belief Matcher::at_mode(Belief before, double y, double amount) const {
  constexpr int kMostSteps = 400;
  constexpr double kLongestStep = 2, kFarAbove = 4, kCloseEnough = 0.01;
  // Newton's steps come down an exponential by only 1 each, so they start near y's own η.
  Belief found = before;
  if (link_ == glm::Link::log && y > 0)
    found.mean = std::clamp(found.mean, std::log(y) - kFarAbove, std::log(y) + kFarAbove);
  double low = -kInfinity, high = kInfinity;
  glm::Terms terms;
  for (int i = 0; i < kMostSteps; ++i) {
    likelihood_->terms(&found.mean, &y, 1, terms);
    found.variance = 1 / (1 / before.variance + amount * terms.weight[0]);
    const double slope = amount * terms.score[0] - (found.mean - before.mean) / before.variance;
    const double step = found.variance * slope;
    (step > 0 ? low : high) = found.mean;
    const double longest = link_ == glm::Link::log ? kLongestStep : kLongestStep * (1 + i * i);
    found.mean += std::clamp(step, -longest, longest);
    if (!(square(step) > kCloseEnough * found.variance)) break;
    if (!(found.mean > low && found.mean < high)) found.mean = (low + high) / 2;
  }
  return found;
}

// Gauss-Hermite quadrature about the mode.
Matcher::Belief Matcher::integrated(Belief before, double y, double amount) const {
  constexpr Index kNodes = 12;
  constexpr double kGaussianEnough = 1e-4;
  static const glm::NormalRule rule = glm::normal_rule(kNodes);
  const Belief mode = at_mode(before, y, amount);
  if (mode.variance < kGaussianEnough) return mode;
  using Nodes = Eigen::Array<double, kNodes, 1>;
  const Nodes nodes = rule.nodes, eta = mode.mean + std::sqrt(mode.variance) * nodes;
  const Nodes targets = Nodes::Constant(y);
  glm::Terms terms;
  likelihood_->terms(eta.data(), targets.data(), kNodes, terms);
  Nodes masses = (nodes.square() - (eta - before.mean).square() / before.variance -
                  amount * Eigen::Map<const Nodes>(terms.loss)) /
                 2;
  masses -= masses.maxCoeff();
  exponentials(masses.data(), kNodes, masses.data());
  masses *= rule.weights.array();
  masses /= masses.sum();
  const double shift = (masses * nodes).sum(), spread = (masses * (nodes - shift).square()).sum();
  if (!(spread > kGaussianEnough)) return mode;
  return {mode.mean + std::sqrt(mode.variance) * shift, mode.variance * spread};
}

// A count of zero says only that η is lower, and not by how much. Where η is hardly known, it would
// fall so far that the next event seemed wild. So the observation is brought nearer, and given the
// precision that keeps its pull.
double Matcher::longest_fall(Belief before, double y, double weight) const {
  if (family_ != StreamFamily::poisson) return kInfinity;
  return 1 + 1 / before.variance + std::max(before.mean - std::log(y + 0.5 / weight), 0.0);
}

// ln y is η plus a noise whose mean and variance the dispersion gives. That wastes a little of the
// row, but needs no forecast, and so a poor forecast cannot spoil it.
Matcher::Site Matcher::of_logarithm(double y, double weight) const {
  constexpr double kRowsToKnow = 3;  // until the dispersion is known, the mean is not trusted
  const double shape = 1 / dispersion();
  return {std::log(y) - glm::digamma_rest(shape) * seen_ / (seen_ + kRowsToKnow),
          weight / (1 + shape * glm::trigamma_rest(shape))};
}

Matcher::Site Matcher::match(const Forecast& forecast, double y, double weight, double count) {
  constexpr double kNarrow = 0.03, kShortMove = 0.1;  // in η
  constexpr double kLeastPrecision = 1e-100, kLeastOfScore = 1e-3;
  const double scale = dispersion();
  const bool is_bounded = forecast.leverage < kInfinity;
  const bool is_first = !is_bounded && has_intercept_ && count == 0;
  Belief before{forecast.mean, is_bounded ? scale * forecast.leverage : kUnboundedEta};
  before.variance = std::max(before.variance, kLeastPrecision);
  if (is_first && family_ == StreamFamily::poisson) before.mean = std::log(y + 0.5 / weight);

  glm::Terms terms;
  likelihood_->terms(&before.mean, &y, 1, terms);
  if (family_ != StreamFamily::binomial && is_bounded) {
    const double exposure = family_ == StreamFamily::poisson ? weight : 1;
    const double expected = std::max(exposure * terms.expected[0], kLeastPrecision);
    const double of_forecast = std::expm1(std::min(before.variance, kWidestEta));
    learn_dispersion(
        square(exposure * terms.score[0]) / expected / (1 + of_forecast * expected / scale),
        before.variance, weight, count);
  }
  if (family_ == StreamFamily::gamma && before.variance > kWideForGamma)
    return of_logarithm(y, weight);
  const double amount = weight / scale, score = amount * terms.score[0];
  const double curvature = amount * terms.weight[0], slope = amount * terms.slope[0];

  // The pull is the move of the mean, over the variance before it.
  const double kept = 1 / (1 + before.variance * curvature), move = before.variance * kept * score;
  double pull, precision;
  if (before.variance < kNarrow && std::abs(move) < kShortMove && !is_first) {
    // Over so short a range, the log-likelihood is a cubic.
    pull = kept * (score - slope * (square(move) + before.variance * kept) / 2);
    precision = curvature + slope * move;
  } else {
    Belief after = integrated(before, y, amount);
    if (forgets_) after.variance = std::min(after.variance, kWidestEta);
    if (is_first) return {after.mean, scale / after.variance};
    pull = (after.mean - before.mean) / before.variance;
    precision = 1 / after.variance - 1 / before.variance;
  }
  // A row far out in a tail pulls, but has no curvature. A little keeps its value within range.
  precision = std::max({precision, kLeastOfScore * std::abs(pull), kLeastPrecision});
  const double step = pull * (before.variance + 1 / precision);
  const double longest = longest_fall(before, y, weight);
  if (-step > longest) return {before.mean - longest, scale * precision * -step / longest};
  return {before.mean + step, scale * precision};
}

std::pair<double, double> Matcher::response(double eta, double variance, double dispersion,
                                            bool include_noise) const {
  const auto [mean, slope] = glm::mean_and_slope(link_, eta);
  if (!(variance < kInfinity)) return {mean, variance};
  if (family_ == StreamFamily::binomial) {
    // This is the first-order variance where that is small, and never more than a chance can have.
    const double first_order = square(slope) * variance, most = mean * (1 - mean);
    return {mean, std::sqrt(first_order * most / std::max(first_order + most, kTiny))};
  }
  const double excess = std::expm1(variance), mean_square = square(mean) * (1 + excess);
  const double noise =
      family_ == StreamFamily::gamma ? mean_square * (1 + excess) : std::sqrt(mean_square);
  return {mean, std::sqrt(mean_square * excess + (include_noise ? dispersion * noise : 0))};
}

}  // namespace bayeslin
