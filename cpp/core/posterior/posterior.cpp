#include "core/posterior/posterior.hpp"

#include "core/base/memory.hpp"
#include "core/data/checks.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// Returns a posterior with no sandwich, whose parameters have the distribution that this one's
// sandwich gives them. It is centred where its level is independent of its coefficients.
Posterior with_precision_of_sandwich(Posterior fit, const char* what) {
  fit.require_proper(what);
  if (fit.sandwich.unknown.size() > 0)
    refuse("some robust error is unknown, so there is no ", what);
  const Index d = fit.features(), size = d + fit.has_intercept;
  Matrix whiten = Matrix::Zero(size, size);
  whiten.bottomRightCorner(d, d) = fit.precision->root;
  if (fit.has_intercept) whiten(0, 0) = std::sqrt(fit.weight);
  Matrix reversed = row_gram(product(whiten, fit.sandwich.root.bottomRows(size))).reverse();
  constexpr double kSingularRoot = 1e-6;
  if (!cholesky(reversed) ||
      !(reversed.diagonal().minCoeff() > kSingularRoot * reversed.diagonal().maxCoeff()))
    refuse("this fit's robust covariance is singular, so it has no ", what);
  const Matrix root = product(invert_upper(Matrix(reversed.reverse().transpose())), whiten);
  if (fit.has_intercept) {
    const Vector shift = root.row(0).tail(d) / root(0, 0);
    fit.weight = square(root(0, 0));
    fit.mean.move(shift);
    fit.level += shift.dot(fit.coef);
  }
  const auto precision = std::make_shared<Precision>();
  precision->root = root.bottomRightCorner(d, d);
  fit.precision = precision;
  fit.sandwich = {};
  return fit;
}

Matrix require_finite(Matrix matrix, const char* what) {
  if (!matrix.allFinite()) refuse("the ", what, " overflows float64. Rescale the data");
  return matrix;
}

constexpr double kRounding = 16 * kEpsilon;  // of a constant feature's value

// The constant features whose coefficients could have any size. A prior on the intercept lets the
// rows tell them from it.
Indices unknown_constants(const Posterior& posterior) {
  return posterior.intercept_prior.size() == 0 ? posterior.constant : Indices();
}

// Calls visit(row, feature) wherever a feature that was constant in fitting has another value.
template <class Visit>
void for_moved_constants(const Posterior& posterior, const Rows& rows, Visit visit) {
  constexpr Index kRows = 4096;
  if (posterior.constant.empty()) return;
  const Vector& origin = posterior.mean.origin;
  // Sparse rows leave many columns empty, and to pack each of those would be most of the work.
  const Sparse* const sparse = rows.sparse();
  std::vector<bool> was_empty(size_t(posterior.features()), false);
  for (const Index j : posterior.constant) was_empty[j] = sparse && origin[j] == 0;
  for (Index line = 0; sparse && line < sparse->lines(); ++line) {
    sparse->for_each(line, [&](Index at, double value) {
      const Index j = sparse->by_rows ? at : line;
      if (was_empty[j] && value != 0) visit(sparse->by_rows ? line : at, j);
    });
  }
  Block block(std::min(kRows, rows.rows()), 1);
  for (const Index j : posterior.constant) {
    for (Index first = 0; first < rows.rows() && !was_empty[j]; first += kRows) {
      rows.pack(first, std::min(kRows, rows.rows() - first), j, 1, origin.data(), block);
      for (Index i = 0; i < block.rows(); ++i) {
        if (std::abs(block.column(0)[i]) > kRounding * std::abs(origin[j])) visit(first + i, j);
      }
    }
  }
}

}  // namespace

// For large dof, a series avoids subtracting two huge values of ln Γ.
double log_t_constant(double dof) {
  constexpr double kLargestForGamma = 300;  // Γ overflows at half of 343
  if (dof > kLargestForGamma) return -0.5 * kLogTwoPi - 1 / (4 * dof) + 1 / (24 * dof * dof * dof);
  return std::log(std::tgamma((dof + 1) / 2) / std::tgamma(dof / 2)) -
         0.5 * (kLogTwoPi + std::log(dof / 2));
}

Posterior Posterior::from_solution(const System& system, Index target, const Solution& solution,
                                   Index column, Prior prior) {
  Posterior posterior;
  posterior.has_intercept = system.has_intercept;
  posterior.weight = system.weight;
  posterior.scaling = system.scaling;
  posterior.mean = system.x_mean;
  posterior.coef = solution.coef.col(column) + prior.mean;
  posterior.precision = solution.precision;
  posterior.prior = std::move(prior);
  posterior.rss = solution.rss[column];
  posterior.accuracy.coef = solution.error;
  posterior.pass_through({system.y_mean.origin[target], system.y_mean.offset[target]});
  return posterior;
}

void Posterior::pass_through(TwoDoubles y_mean) {
  level = y_mean.high;
  intercept = intercept_through(mean, y_mean, coef);
}

void Posterior::learn_noise_with(double spare_weight) {
  learns_noise = true;
  dof = std::abs(spare_weight) > kNoDof ? spare_weight : 0;
}

void Posterior::estimate_noise(const System& system, Index target, double effective) {
  learn_noise_with(system.free_weight() - effective);
  // With no degrees of freedom the noise is unknown. A stand-in on the scale of y keeps the prior
  // meaningful for later rows.
  const double variance = square(system.y_norms[target]) / system.count();
  const double stand_in = variance > 0 ? variance : level != 0 ? square(level) : 1;
  prior.noise = std::clamp(dof > 0 ? rss / dof : stand_in, kSmallestSquare, kLargestSquare);
}

bool Posterior::is_proper() const {
  return dof > 0 && !precision->deficient() && base_leverage() < kInfinity;
}

void Posterior::require_proper(const char* what) const {
  if (is_proper()) return;
  const std::string start = std::string("the posterior is improper, so it has no ") + what + ": ";
  if (base_leverage() == kInfinity)
    refuse(start, "the intercept's prior is flat, and there are no rows yet");
  if (precision->deficient()) {
    refuse(start, "neither the rows nor the prior determine the coefficient of feature ",
           precision->deficient()->dropped[0],
           ", which is constant or redundant. State a proper prior");
  }
  refuse(start, "there are too few rows to learn the noise. Add rows, or state noise_variance");
}

void Posterior::predict(const Rows& rows, Output means, Output stds, bool include_noise) const {
  if (!stds.data) return bayeslin::predict(rows, mean_function(), means);
  const Leverage of_rows(*precision, mean, base_leverage(), rows);
  const double deviation = std::sqrt(prior.noise), added_variance = include_noise ? 1 : 0;
  const auto finish = [&](Eigen::Map<Vector>& h) {
    h = deviation * (h.array() + (dof > 0 ? added_variance : kInfinity)).sqrt();
  };
  bayeslin::predict(rows, mean_function(), means, &of_rows, finish, stds);
  if (sandwich) sandwich.replace(rows, mean, deviation, added_variance, stds);
  for_moved_constants(*this, rows, [&](Index i, Index) { stds.data[i * stds.stride] = kInfinity; });
}

void Posterior::leverage(const Rows& rows, Output out) const {
  const Leverage of_rows(*precision, mean, base_leverage(), rows);
  bayeslin::predict(rows, mean_function(), {}, &of_rows, {}, out);
}

Vector log_densities(const Vector& y, const Vector& means, const Vector& stds, double dof) {
  if (means.size() != y.size() || stds.size() != y.size()) refuse("each y needs a forecast");
  Vector densities(y.size());
  const double constant = dof > 0 ? log_t_constant(dof) : 0;
  for (Index i = 0; i < y.size(); ++i) {
    const double z = (y[i] - means[i]) / stds[i];
    const double tail = dof == kInfinity ? 0.5 * z * z : 0.5 * (dof + 1) * std::log1p(z * z / dof);
    densities[i] = stds[i] == kInfinity ? -kInfinity : constant - std::log(stds[i]) - tail;
  }
  return densities;
}

Indices Posterior::moved_constants(const Rows& rows) const {
  if (rows.columns() != features())
    refuse("X has ", rows.columns(), " features, but ", features(), " are expected");
  if (!(dof > 0)) return {};  // every interval is infinite, in any units
  std::vector<bool> has_moved(size_t(features()), false);
  for_moved_constants(*this, rows, [&](Index, Index j) { has_moved[j] = true; });
  Indices moved;
  for (const Index j : constant) {
    if (has_moved[j]) moved.push_back(j);
  }
  return moved;
}

// This takes one sum of a row's misses of all the dependences, each over the least miss that is
// allowed. Their weights are irrational, so that whole numbers do not cancel.
bool Posterior::may_leave_span(const Rows& rows) const {
  constexpr double kLeastSlack = 1e-100;
  const auto* deficient = precision->deficient();
  if (!deficient || rows.rows() == 0) return false;
  Vector weights = deficient->slack + deficient->slack_per_leverage / std::sqrt(row_weight());
  for (Index j = 0; j < weights.size(); ++j)
    weights[j] = (2 + std::sin(double(j + 1))) / std::max(kLeastSlack, weights[j]);
  Vector on_features(features()), misses(rows.rows());
  on_features(deficient->dropped) = weights;
  on_features(deficient->kept) = -deficient->dependence * weights;
  bayeslin::predict(rows, {mean, on_features, Vector::Zero(1)}, {misses.data()});
  return !(misses.cwiseAbs().maxCoeff() < 1);
}

double Posterior::leverage_at(const Vector& centred) const {
  Block block(1, features());
  block.resize(1);
  block.view().row(0) = centred + mean.offset;
  double h[Block::kRowPadding];
  Leverage(*precision, mean, base_leverage(), Rows::of(block.view()))(0, block, h, {});
  return std::isnan(h[0]) ? kInfinity : h[0];
}

Vector Posterior::parameter_mean() const {
  Vector all = Vector::Constant(features() + has_intercept, intercept);
  all.tail(features()) = coef;
  return all;
}

Vector Posterior::parameter_deviations() const {
  Vector all = Vector::Constant(features() + has_intercept, kInfinity);
  if (!(dof > 0)) return all;
  all.tail(features()) = precision->deviations();
  if (has_intercept) all[0] = std::sqrt(leverage_at(-mean.origin));
  if (sandwich) {
    Vector robust(all.size());
    robust.tail(features()) = sandwich.coef_deviations();
    if (has_intercept) robust[0] = sandwich.deviation(1, -mean.origin - mean.offset);
    all = (all.array() < kInfinity).select(robust, all);
  }
  for (const Index j : unknown_constants(*this)) {
    all[j + has_intercept] = kInfinity;
    if (has_intercept && mean.origin[j] != 0) all[0] = kInfinity;
  }
  return all * std::sqrt(prior.noise);
}

Matrix Posterior::contrasts(const MatrixView& combinations) const {
  const Index d = features(), count = combinations.rows();
  if (combinations.cols() != d + has_intercept) refuse("a contrast must weigh every parameter");
  // c₀b + cᵀw = c₀ level + (c - c₀ mean)ᵀw, and those two terms are independent. Whether the rows
  // determine it is judged as for a row of X, so it is scaled to the size of one.
  Vector sizes(count), on_level = Vector::Zero(count);
  Matrix on_coef(count, d), result(count, 2);
  for (Index i = 0; i < count; ++i) {
    const double on_intercept = has_intercept ? combinations(i, 0) : 0;
    const double size =
        on_intercept != 0 ? on_intercept : combinations.row(i).lpNorm<Eigen::Infinity>();
    sizes[i] = size != 0 ? size : 1;
    on_level[i] = on_intercept != 0;
    on_coef.row(i) = combinations.row(i).tail(d) / sizes[i];
    if (on_intercept != 0) on_coef.row(i) -= mean.origin + mean.offset;
    result(i, 0) = on_intercept * intercept + combinations.row(i).tail(d).dot(coef);
  }
  const Rows rows = Rows::of(on_coef);
  const Centre zero = Centre::zero(d);
  const Leverage of_rows(*precision, zero, 0, rows);
  bayeslin::predict(rows, {zero, coef, Vector::Zero(1)}, {}, &of_rows, {}, {&result(0, 1)});
  for (Index i = 0; i < count; ++i) {
    const double h = result(i, 1) + (on_level[i] != 0 ? base_leverage() : 0);
    const double root =
        sandwich && h < kInfinity ? sandwich.deviation(on_level[i], on_coef.row(i)) : std::sqrt(h);
    result(i, 1) = h == 0 ? 0 : std::abs(sizes[i]) * std::sqrt(noise_variance()) * root;
  }
  for (const Index j : unknown_constants(*this)) {
    const double rounding = kRounding * std::abs(mean.origin[j]);
    result.col(1) = (on_coef.col(j).array().abs() > rounding).select(kInfinity, result.col(1));
  }
  return result;
}

Matrix Posterior::centred_root() const {
  if (sandwich) return sandwich.root;
  const Index d = features(), rank = precision->rank();
  require_memory(double(d), double(rank), 3);
  Matrix root = Matrix::Zero(d + 1, rank + 1);
  root(0, 0) = std::sqrt(base_leverage());
  auto of_coef = root.bottomRightCorner(d, rank);
  if (const auto* deficient = precision->deficient()) {
    of_coef(deficient->kept, Eigen::all) = precision->whitener();
  } else {
    of_coef = precision->correlate_normals(Matrix::Identity(d, d));
  }
  return root;
}

Matrix Posterior::contrast_root(const MatrixView& combinations) const {
  const Index d = features();
  if (combinations.cols() != d + has_intercept) refuse("a contrast must weigh every parameter");
  Matrix centred = Matrix::Zero(combinations.rows(), d + 1);
  centred.rightCols(combinations.cols()) = combinations;
  if (has_intercept)
    centred.rightCols(d) -= centred.col(0) * (mean.origin + mean.offset).transpose();
  return std::sqrt(prior.noise) * product(centred, centred_root());
}

Matrix Posterior::covariance() const {
  require_proper("covariance");
  const Index d = features();
  require_memory(double(d), double(d), 5);
  if (sandwich) {
    Matrix root = std::sqrt(prior.noise) * sandwich.root;
    root.row(0) -= mean.origin.transpose() * root.bottomRows(d);
    Matrix result = require_finite(row_gram(root.bottomRows(d + has_intercept)), "covariance");
    const Vector deviations = sandwich.unknown.size() > 0 ? parameter_deviations() : Vector();
    for (Index j = 0; j < deviations.size(); ++j) {
      if (deviations[j] < kInfinity) continue;
      result.row(j).setConstant(std::numeric_limits<double>::quiet_NaN());
      result.col(j).setConstant(std::numeric_limits<double>::quiet_NaN());
      result(j, j) = kInfinity;
    }
    return result;
  }
  // The factor holds the rows of T, where TTᵀ is the covariance of w. The intercept b = level -
  // meanᵀw adds one more row.
  const Matrix factor =
      std::sqrt(prior.noise) * precision->correlate_normals(Matrix::Identity(d, d));
  Matrix all(d, d + has_intercept);
  all.rightCols(d) = factor.transpose();
  if (has_intercept) all.col(0) = -(factor.transpose() * mean.origin);
  Matrix result = gram(all);
  result(0, 0) += prior.noise * base_leverage();
  return require_finite(std::move(result), "covariance");
}

Matrix Posterior::parameter_precision() const {
  if (sandwich) return with_precision_of_sandwich(*this, "precision").parameter_precision();
  const Index d = features();
  const Matrix root = precision->dense_root();
  Matrix rows = Matrix::Zero(d + 1, d + has_intercept);
  rows.bottomRightCorner(d, d) = root;
  if (has_intercept) {
    rows(0, 0) = std::sqrt(weight);
    rows.row(0).tail(d) = std::sqrt(weight) * mean.origin;
  }
  return require_finite(gram(rows / std::sqrt(noise_variance())), "precision");
}

double Posterior::entropy() const {
  if (!is_proper()) return kInfinity;
  if (sandwich) return with_precision_of_sandwich(*this, "entropy").entropy();
  const double log_det = precision->log_det() + (has_intercept ? std::log(weight) : 0);
  return 0.5 *
         (double(features() + has_intercept) * (kLogTwoPi + 1 + std::log(prior.noise)) - log_det);
}

double Posterior::kl_divergence(const Posterior& other) const {
  if (features() != other.features() || has_intercept != other.has_intercept) {
    refuse("other has different parameters: the two posteriors need the same features, and both ",
           "or neither an intercept");
  }
  if (sandwich) return with_precision_of_sandwich(*this, "divergence").kl_divergence(other);
  if (other.sandwich) return kl_divergence(with_precision_of_sandwich(other, "divergence"));
  require_proper("divergence");
  other.require_proper("divergence");
  // The divergence of w, plus the expected divergence of b given w.
  const double ratio = prior.noise / other.prior.noise, deviation = std::sqrt(other.prior.noise);
  const Matrix root = precision->dense_root(), other_root = other.precision->dense_root();
  const double trace = solve_upper_transposed(root, other_root.transpose()).squaredNorm();
  double twice = ratio * trace + (other_root * ((coef - other.coef) / deviation)).squaredNorm();
  if (has_intercept) {
    const Vector apart = other.mean - mean;
    const double gap = (level + apart.dot(coef) - other.level) / deviation;
    twice += other.weight * (square(gap) + ratio * leverage_at(apart));
  }
  const double divergence =
      0.5 * (twice - double(features() + has_intercept)) + other.entropy() - entropy();
  return std::isnan(divergence) ? kInfinity : std::max(divergence, 0.0);
}

Matrix Posterior::sample(const Matrix& normals, const Vector& chi_squares) const {
  require_proper("draws");
  if (sandwich.unknown.size() > 0) {
    refuse("there are no draws, since one row or one cluster alone determines a coefficient, and ",
           "so its robust error is unknown. Join the levels that have only one");
  }
  const Index d = features(), count = normals.cols();
  if (normals.rows() != d + has_intercept || chi_squares.size() != (learns_noise ? count : 0)) {
    refuse("the random numbers do not match the posterior");
  }
  Matrix draws(normals.rows(), count);
  if (sandwich) {
    draws = product(sandwich.root.bottomRightCorner(normals.rows(), normals.rows()), normals);
  } else {
    draws.bottomRows(d) = precision->correlate_normals(normals.bottomRows(d));
    if (has_intercept) draws.row(0) = normals.row(0) / std::sqrt(weight);
  }
  if (has_intercept) draws.row(0) -= mean.origin.transpose() * draws.bottomRows(d);
  draws *= std::sqrt(prior.noise);
  constexpr double kLeastChiSquare =
      1e-200;  // with a fraction of a degree of freedom, it underflows
  if (learns_noise)
    draws *=
        (interval_dof() / chi_squares.array().max(kLeastChiSquare)).sqrt().matrix().asDiagonal();
  return require_finite(draws.colwise() + parameter_mean(), "draw");
}

LinearFunction joint_mean_function(const std::vector<const Posterior*>& posteriors) {
  const Posterior& first = *posteriors.at(0);
  LinearFunction function{first.mean, Matrix(first.features(), length(posteriors)),
                          Vector(length(posteriors))};
  for (Index t = 0; t < length(posteriors); ++t) {
    require_intact(posteriors[t]->features() == first.features(), "the number of features");
    function.coef.col(t) = posteriors[t]->coef;
    // Priors on the intercepts, and models of the noise, give each target a centre of its own.
    function.level[t] = posteriors[t]->level;
    if (t > 0) function.level[t] += (first.mean - posteriors[t]->mean).dot(posteriors[t]->coef);
  }
  return function;
}

void Posterior::validate() const {
  precision->validate();
  scaling.validate();
  require_intact(!sandwich || (sandwich.root.rows() == features() + 1 &&
                               sandwich.root.cols() == precision->rank() + 1 &&
                               sandwich.root.allFinite() && sandwich.dof > 0 && dof > 0),
                 "the robust covariance");
  require_intact(sandwich.unknown.size() == 0 ||
                     (sandwich.unknown.rows() == features() + 1 && sandwich.unknown.allFinite()),
                 "the robust covariance");
  prior.validate(features());
  require_intact(relevant.empty() || length(relevant) == features(), "the relevant features");
  for (const Index j : constant)
    require_intact(j >= 0 && j < features() && prior.is_diagonal(), "the constant features");
  require_intact(precision->size() == features() && mean.is_intact(features()),
                 "the shape of the posterior");
  require_intact(
      intercept_prior.size() == 0 || (has_intercept && intercept_prior.size() == 2 &&
                                      intercept_prior.allFinite() && intercept_prior[1] > 0),
      "the intercept's prior");
  require_intact(weight >= 0 && coef.allFinite() &&
                     std::isfinite(weight + level + intercept + rss) &&
                     learns_noise == (dof < kInfinity),
                 "a value in the posterior");
}

}  // namespace bayeslin
