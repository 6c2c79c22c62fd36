#include "core/inference/student.hpp"

#include <cstring>
#include <utility>

#include "core/data/pass.hpp"
#include "core/kernels/row_products.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

// A cell of z² is the top bits of a double: 32 to a power of two, from 2⁻⁴⁰ to 2⁶⁰. Taking each at
// its mean moves σ by about 10⁻⁵.
constexpr int kSquareBits = 5;
constexpr Index kFirstSquareCell = (1023 - 40) << kSquareBits, kSquareCells = 100 << kSquareBits;

Index cell_of_square(double value) {
  std::int64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return std::clamp<Index>((bits >> (52 - kSquareBits)) - kFirstSquareCell, 0, kSquareCells - 1);
}

// The likelihood of σ and ν, from the cells that hold any rows. As in RSS / (N - γ), σ is spared
// the rows that went into the coefficients.
struct TLikelihood {
  Vector counts, squares;  // the mean z² of each cell
  double rows = 0, spare = 0;
  bool learns_scale = false;

  // `ratio` is the new σ² over the one that z has.
  double at(double ratio, double dof) const {
    const double tails = (counts.array() * (1 + squares.array() / (ratio * dof)).log()).sum();
    return rows * log_t_constant(dof) - 0.5 * (spare * std::log(ratio) + (dof + 1) * tails);
  }

  // It is concave in ln σ², and the ratio is kept where the cells are fine enough to judge it.
  double best_ratio(double dof, double ratio) const {
    constexpr double kWidest = 1e8, kSettled = 1e-10, kLongestStep = 3;
    constexpr int kMostSteps = 40;
    for (int step = 0; step < kMostSteps && learns_scale; ++step) {
      const Eigen::ArrayXd share = squares.array() / (squares.array() + ratio * dof);
      const double excess = (counts.array() * share).sum() - spare / (dof + 1);
      const double curvature = std::max((counts.array() * share * (1 - share)).sum(), kTiny);
      const double move = std::clamp(excess / curvature, -kLongestStep / (1 + step / 8),
                                     kLongestStep / (1 + step / 8));
      const double before =
          std::exchange(ratio, std::clamp(ratio * std::exp(move), 1 / kWidest, kWidest));
      if (std::abs(ratio / before - 1) < kSettled) break;
    }
    return ratio;
  }

  // Newton's steps in ln ν on the profile. A few rows cannot tell a t from a Gaussian, and weights
  // that they do not need cost precision, so 1 / ν has an exponential prior.
  std::pair<double, double> peak(double dof) const {
    constexpr double kApart = 0.01, kSettled = 1e-5, kPriorRate = 3;
    constexpr int kMostSteps = 30;
    double ratio = 1;
    const auto profile = [&](double at_dof) {
      ratio = best_ratio(at_dof, ratio);
      return at(ratio, at_dof) - kPriorRate / at_dof;
    };
    for (int step = 0; step < kMostSteps; ++step) {
      const double below = profile(dof * std::exp(-kApart)),
                   above = profile(dof * std::exp(kApart));
      const double slope = (above - below) / (2 * kApart);
      const double fall = (2 * profile(dof) - above - below) / square(kApart);
      const double move = fall > std::abs(slope) ? slope / fall : slope > 0 ? 1 : -1;
      const double before = std::exchange(
          dof, std::clamp(dof * std::exp(move), StudentFit::kFewestDof, StudentFit::kMostDof));
      if (std::abs(dof / before - 1) < kSettled) break;
    }
    return {best_ratio(dof, ratio), dof};
  }
};

// Σ ω (shift + (x - mean)ᵀturn)² over the rows behind the moments.
double squares_of_change(const Moments& moments, double shift, const Vector& turn) {
  const Index d = moments.features;
  const Vector moved = product(moments.second_moments.leftCols(d), turn);
  return moments.weight * square(shift) +
         (moments.precise ? moved.squaredNorm() : std::max(moved.head(d).dot(turn), 0.0));
}

// Rows that lie ready need no packing for one product each. `predict` names any bad value.
Vector fitted_values(const Rows& rows, const LinearFunction& fit) {
  Vector values(rows.rows());
  if (rows.plain_rows() && rows.columns() == fit.coef.rows()) {
    row_dots(rows.plain_rows(), rows.plain_stride(), rows.rows(), fit.mean.origin, fit.coef.data(),
             values.data());
    values.array() += fit.level[0] - fit.mean.offset.dot(fit.coef.col(0));
    if (std::isfinite(values.sum())) return values;
  }
  predict(rows, fit, {values.data()});
  return values;
}

}  // namespace

void StudentSums::operator+=(const StudentSums& other) {
  moments.merge(other.moments);
  counts += other.counts;
  squares += other.squares;
  log_scales += other.log_scales;
}

StudentFit::StudentFit(const Posterior& gaussian)
    : fit_(gaussian.mean_function()),
      noise_{std::sqrt(gaussian.prior.noise), kMostDof},
      learns_scale_(gaussian.learns_noise),
      gaussian_scale_(noise_.scale),
      result_(gaussian, noise_) {
  constexpr double kFirstDof = 4;  // heavy enough for the first fit to leave the outliers behind
  noise_.dof = kFirstDof;
}

void StudentSums::validate() const {
  require_intact(counts.size() == kSquareCells && squares.size() == kSquareCells,
                 "the shape of the sums");
}

void StudentFit::validate() const {
  const Index d = fit_.coef.rows();
  require_intact(fit_.mean.origin.size() == d && fit_.mean.offset.size() == d &&
                     fit_.coef.cols() == 1 && fit_.level.size() == 1,
                 "the shape of the fit");
}

StudentSums StudentFit::sums(const Data& data, bool precise) const {
  constexpr Index kRowsInCache = 2560;
  constexpr double kFarthest = 1e50;  // in scales. Its weight is still in range
  const Index d = data.x.columns();
  if (data.y.columns() != 1) refuse("residuals are of one target");
  const StudentSums none{Moments::empty(d, 1, precise), Vector::Zero(kSquareCells),
                         Vector::Zero(kSquareCells)};
  const Index chunk = std::max(kRowsInCache, d * d / 8);
  return add_up(data, chunk, square(double(d + 8)), none, [&](const Data& part, Index) {
    const Index n = part.rows();
    Vector z, y(n);
    z = fitted_values(part.x, fit_);
    part.y.copy(0, n, y.data(), 1);
    z = (y - z) / noise_.scale;
    if (part.scaled) z.array() /= part.scales().array();
    z = z.cwiseAbs().cwiseMin(kFarthest).cwiseAbs2();
    const Vector frequencies = part.frequencies();
    StudentSums sums{{}, none.counts, none.squares, Scaling::of(part).log_scales};
    for (Index i = 0; i < n; ++i) {
      const Index cell = cell_of_square(z[i]);
      sums.counts[cell] += frequencies[i];
      sums.squares[cell] += frequencies[i] * z[i];
    }
    const double dof = noise_.dof;
    Vector& weights = y;
    part.weights(0, n, weights.data());
    weights.array() *= square(dof + 1) / (dof + 3) / (dof + z.array());
    sums.moments = accumulate({part.x, part.y, Rows::of(weights)}, precise);
    if (sums.moments.weight > 0) sums.moments.scaling.count = frequencies.sum();
    return sums;
  });
}

double StudentFit::step(const StudentSums& total, const Posterior& posterior) {
  const Moments& moments = total.moments;
  const Index d = moments.features, held = (total.counts.array() > 0).count();
  TLikelihood likelihood{Vector(held), Vector(held), moments.count()};
  for (Index cell = 0, k = 0; cell < kSquareCells; ++cell) {
    if (!(total.counts[cell] > 0)) continue;
    likelihood.counts[k] = total.counts[cell];
    likelihood.squares[k++] = total.squares[cell] / total.counts[cell];
  }
  const double scale = noise_.scale, dof = noise_.dof, rows = likelihood.rows;
  const double spent =
      posterior.has_intercept + posterior.precision->effective_coefficients(posterior.prior);
  likelihood.spare = learns_scale_ ? std::max(rows - spent, std::min(rows, 1.0)) : rows;
  likelihood.learns_scale = learns_scale_;
  const auto [ratio, next_dof] = likelihood.peak(dof);

  // A scale this small is the rounding of the rows that are fitted.
  constexpr double kOfSpread = 1e-10, kOfMean = 4 * kEpsilon, kOfGaussian = 1e-30;
  const double y_squares =
      moments.precise ? moments.second_moments.col(d).squaredNorm() : moments.second_moments(d, d);
  const double least =
      std::max({kOfSpread * std::sqrt(y_squares / rows),
                kOfMean * std::abs(moments.mean.origin[d]) * std::sqrt(moments.weight / rows),
                kOfGaussian * gaussian_scale_, std::sqrt(kSmallestSquare)});
  const bool was_least = has_collapsed_;
  has_collapsed_ = learns_scale_ && scale * std::sqrt(ratio) <= least;
  noise_.scale = has_collapsed_ ? least : scale * std::sqrt(ratio);
  noise_.dof = next_dof;

  auto& [finished, noise] = result_;
  finished = posterior;
  noise = {scale, dof};
  if (learns_scale_) finished.learn_noise_with(likelihood.spare);
  // Laplace's approximation: the t's likelihood takes the place of the weighted Gaussian's.
  finished.log_evidence += likelihood.at(1, dof) - total.log_scales +
                           0.5 * (rows * kLogTwoPi + posterior.rss / square(scale));
  if (has_collapsed_) {
    const double mean_size = likelihood.squares.cwiseSqrt().dot(likelihood.counts) / rows;
    noise.scale = scale * std::max(mean_size, 1.0);
    finished.prior.noise = square(noise.scale);
  }

  // EM's steps are short by the ratio of the likelihood's curvature to the sum of the weights. Up
  // to twice their length they still climb, and near the peak that saves most of them.
  constexpr double kNear = 0.1, kLongestStride = 1.8;  // in scales a row; in EM steps
  const Vector turn = posterior.coef - fit_.coef.col(0);
  const double shift =
      posterior.level + (fit_.mean - posterior.mean).dot(posterior.coef) - fit_.level[0];
  const double shift_at_mean = shift + (moments.mean.segment(0, d) - fit_.mean).dot(turn);
  const double moved = std::sqrt(squares_of_change(moments, shift_at_mean, turn)) / scale;
  const Eigen::ArrayXd z = likelihood.squares, weights = likelihood.counts.array() / (dof + z);
  const double curvature = (weights * (dof - z) / (dof + z)).sum() / weights.sum();
  const bool is_near = moved < kNear * std::sqrt(rows) && rows > spent / kNear;
  const double stride = is_near ? 1 / std::max(curvature, 1 / kLongestStride) : 1;
  fit_.coef += stride * turn;
  fit_.level[0] += stride * shift;
  if (has_collapsed_) return was_least ? 0 : kInfinity;
  // The standard errors of ln σ and of 1 / ν are both about 1 / √N. A tenth of their move counts:
  // the coefficients hardly feel it, and it is not worth a pass of its own.
  constexpr double kShareOfNoise = 0.1;
  const double of_noise = std::abs(std::log(ratio)) / 2 + std::abs(1 / next_dof - 1 / dof);
  return std::max(moved / std::sqrt(double(d + 1)), kShareOfNoise * std::sqrt(rows) * of_noise);
}

}  // namespace bayeslin
