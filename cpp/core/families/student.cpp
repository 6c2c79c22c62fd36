#include "core/families/student.hpp"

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
          dof,
          std::clamp(dof * std::exp(move), StudentFamily::kFewestDof, StudentFamily::kMostDof));
      if (std::abs(dof / before - 1) < kSettled) break;
    }
    return {best_ratio(dof, ratio), dof};
  }
};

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

StudentSums no_sums() { return {Vector::Zero(kSquareCells), Vector::Zero(kSquareCells)}; }

// The same rows with other weights in the sums. Each still counts as its frequency of rows.
Data with_working_weights(const Data& data, const Vector& weights) {
  const auto storage = std::make_shared<Matrix>(data.rows(), 2);
  storage->col(0) = weights;
  storage->col(1) = data.scales();
  const auto column = [&](Index j) {
    Rows rows("sample_weight", data.rows());
    rows.append({reinterpret_cast<const char*>(storage->col(j).data()), Dtype::f64, 8, 8, 1});
    return rows;
  };
  return {data.x, data.y, column(0),
          Data::Scaled{column(1), data.scaled ? data.scaled->frequency : data.weight, storage}};
}

// Writes each row's working weight, given its fitted value.
StudentSums weigh_rows(const Data& data, const VectorView& fitted, const Noise& noise,
                       Vector& weights) {
  constexpr double kFarthest = 1e50;  // in scales. Its weight is still in range
  const Index n = data.rows();
  if (data.y.columns() != 1 || fitted.size() != n) refuse("each row needs one fitted value");
  Vector y(n);
  data.y.copy(0, n, y.data(), 1);
  Vector z = (y - fitted) / noise.scale;
  if (data.scaled) z.array() /= data.scales().array();
  z = z.cwiseAbs().cwiseMin(kFarthest).cwiseAbs2();
  const Vector frequencies = data.frequencies();
  StudentSums sums = no_sums();
  for (Index i = 0; i < n; ++i) {
    const Index cell = cell_of_square(z[i]);
    sums.counts[cell] += frequencies[i];
    sums.squares[cell] += frequencies[i] * z[i];
  }
  weights.resize(n);
  data.weights(0, n, weights.data());
  weights.array() *= square(noise.dof + 1) / (noise.dof + 3) / (noise.dof + z.array());
  if ((sums.weight = weights.sum()) > 0) {
    sums.y_mean = weights.dot(y) / sums.weight;
    sums.y_squares = (weights.array() * (y.array() - sums.y_mean).square()).sum();
  }
  return sums;
}

struct MomentsAndSums {
  Moments moments;
  StudentSums sums;

  void operator+=(const MomentsAndSums& other) {
    moments.merge(other.moments);
    sums += other.sums;
  }
};

}  // namespace

void StudentSums::operator+=(const StudentSums& other) {
  counts += other.counts;
  squares += other.squares;
  moved += other.moved;
  if (other.weight == 0) return;
  const double share = other.weight / (weight + other.weight), gap = other.y_mean - y_mean;
  y_squares += other.y_squares + weight * share * gap * gap;
  y_mean += share * gap;
  weight += other.weight;
}

void StudentSums::validate() const {
  require_intact(counts.size() == kSquareCells && squares.size() == kSquareCells,
                 "the shape of the sums");
}

StudentFamily::StudentFamily(const Posterior& gaussian)
    : line_(gaussian.mean_function()),
      noise_{std::sqrt(gaussian.prior.noise), kMostDof},
      last_noise_(noise_),
      learns_scale_(gaussian.learns_noise),
      gaussian_scale_(noise_.scale) {
  constexpr double kFirstDof = 4;  // heavy enough for the first fit to leave the outliers behind
  noise_.dof = kFirstDof;
}

void StudentFamily::validate() const {
  const Index d = line_.coef.rows();
  require_intact(line_.mean.origin.size() == d && line_.mean.offset.size() == d &&
                     line_.coef.cols() == 1 && line_.level.size() == 1,
                 "the shape of the fit");
}

std::pair<Data, StudentSums> StudentFamily::working(const Data& data, const VectorView& fitted,
                                                    const VectorView& before) const {
  Vector weights;
  StudentSums sums = weigh_rows(data, fitted, noise_, weights);
  if (before.size() != fitted.size()) refuse("each row needs one fitted value");
  sums.moved = weights.dot((fitted - before).cwiseAbs2());
  return {with_working_weights(data, weights), std::move(sums)};
}

std::pair<Moments, StudentSums> StudentFamily::working_moments(const Data& data,
                                                               bool precise) const {
  constexpr Index kRowsInCache = 2560;
  const Index d = data.x.columns(), chunk = std::max(kRowsInCache, d * d / 8);
  const MomentsAndSums none{Moments::empty(d, 1, precise), no_sums()};
  MomentsAndSums total =
      add_up(data, chunk, square(double(d + 8)), none, [&](const Data& part, Index) {
        Vector weights;
        StudentSums sums = weigh_rows(part, fitted_values(part.x, line_), noise_, weights);
        Moments moments = accumulate({part.x, part.y, Rows::of(weights)}, precise);
        if (moments.weight > 0) moments.scaling = {sums.counts.sum(), Scaling::of(part).log_scales};
        return MomentsAndSums{std::move(moments), std::move(sums)};
      });
  return {std::move(total.moments), std::move(total.sums)};
}

// Returns the squares of the fitted values' move to the posterior's, in units of σ².
//
// EM's steps are short by the ratio of the likelihood's curvature to the sum of the weights. Up to
// twice their length they still climb, and near the peak that saves most of them.
double StudentFamily::move_line(const StudentSums& total, const Posterior& posterior, double spent,
                                bool takes_strides) {
  constexpr double kNear = 0.1, kLongestStride = 1.8;  // in scales a row; in EM steps
  const Vector turn = posterior.coef - line_.coef.col(0);
  const Vector apart = posterior.mean - line_.mean;
  const double shift = posterior.level - apart.dot(posterior.coef) - line_.level[0];
  const double moved = (posterior.weight * square(shift + apart.dot(turn)) +
                        posterior.precision->squared_norm(turn)) /
                       square(last_noise_.scale);
  const double dof = last_noise_.dof, rows = total.counts.sum();
  const Eigen::ArrayXd z = total.squares.array() / total.counts.array().max(kTiny);
  const Eigen::ArrayXd weights = total.counts.array() / (dof + z);
  const double curvature = (weights * (dof - z) / (dof + z)).sum() / weights.sum();
  const bool is_near = moved < square(kNear) * rows && rows > spent / kNear;
  const double stride = takes_strides && is_near ? 1 / std::max(curvature, 1 / kLongestStride) : 1;
  line_.coef += stride * turn;
  line_.level[0] += stride * shift;
  return moved;
}

double StudentFamily::step(const StudentSums& total, const Posterior& posterior, double spent,
                           bool keeps_line) {
  if (posterior.features() != line_.coef.rows()) refuse("the fit does not match the family");
  const Index held = (total.counts.array() > 0).count();
  const double scale = noise_.scale, dof = noise_.dof, rows = total.counts.sum();
  TLikelihood likelihood{Vector(held), Vector(held), rows};
  for (Index cell = 0, k = 0; cell < kSquareCells; ++cell) {
    if (!(total.counts[cell] > 0)) continue;
    likelihood.counts[k] = total.counts[cell];
    likelihood.squares[k++] = total.squares[cell] / total.counts[cell];
  }
  likelihood.spare = spare_ = learns_scale_ ? std::max(rows - spent, std::min(rows, 1.0)) : rows;
  likelihood.learns_scale = learns_scale_;
  const auto [ratio, next_dof] = likelihood.peak(dof);

  // A scale this small is the rounding of the rows that are fitted.
  constexpr double kOfSpread = 1e-10, kOfMean = 4 * kEpsilon, kOfGaussian = 1e-30;
  const double least = std::max({kOfSpread * std::sqrt(total.y_squares / rows),
                                 kOfMean * std::abs(total.y_mean) * std::sqrt(total.weight / rows),
                                 kOfGaussian * gaussian_scale_, std::sqrt(kSmallestSquare)});
  const bool was_least = has_collapsed_;
  has_collapsed_ = learns_scale_ && scale * std::sqrt(ratio) <= least;
  last_noise_ = noise_;
  noise_.scale = has_collapsed_ ? least : scale * std::sqrt(ratio);
  noise_.dof = next_dof;

  // Laplace's approximation: the t's likelihood takes the place of the weighted Gaussian's.
  const Eigen::ArrayXd z = likelihood.squares;
  const double misfit =
      square(dof + 1) / (dof + 3) * (likelihood.counts.array() * z / (dof + z)).sum();
  evidence_change_ = likelihood.at(1, dof) + 0.5 * (rows * kLogTwoPi + misfit);

  const double of_line = move_line(total, posterior, spent, keeps_line);
  if (has_collapsed_) {
    last_noise_.scale *= std::max(z.sqrt().matrix().dot(likelihood.counts) / rows, 1.0);
    return was_least ? 0 : kInfinity;
  }
  // The standard errors of ln σ and of 1 / ν are both about 1 / √N. A tenth of their move counts:
  // the coefficients hardly feel it, and it is not worth a pass of its own.
  constexpr double kShareOfNoise = 0.1;
  const double of_noise = std::abs(std::log(ratio)) / 2 + std::abs(1 / next_dof - 1 / dof);
  const double moved = std::max(of_line / double(posterior.features() + 1),
                                total.moved / square(scale) / std::max(spent, 1.0));
  return std::max(std::sqrt(moved), kShareOfNoise * std::sqrt(rows) * of_noise);
}

Posterior StudentFamily::finished(Posterior posterior) const {
  if (learns_scale_) posterior.learn_noise_with(spare_);
  posterior.log_evidence += evidence_change_;
  if (has_collapsed_) posterior.prior.noise = square(last_noise_.scale);
  return posterior;
}

}  // namespace bayeslin
