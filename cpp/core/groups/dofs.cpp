#include "core/groups/dofs.hpp"

#include "core/base/parallel.hpp"
#include "core/groups/effect_covariance.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

void copy_links(const Arrow& covariance, Index effect, double* out) {
  Index stride = 1;
  const double* const border = covariance.border_of(effect, stride);
  for (Index j = 0; j < covariance.border; ++j) out[j] = border[j * stride];
}

// Returns the sum of ccᵀ over the groups, where c stacks Cov(β, v) for each of a group's effects.
Matrix link_products(const Fit& fit, const FittedFactor& factor) {
  constexpr Index kGroupsAtOnce = 1024;
  const Index q = factor.size(), p = fit.covariance.border;
  Matrix products = Matrix::Zero(q * p, q * p);
  for (Index first = 0; first < factor.groups; first += kGroupsAtOnce) {
    poll_interrupt();
    const Index count = std::min(kGroupsAtOnce, factor.groups - first);
    const Matrix links = fit.links(factor.first + first * q, count * q);
    products += row_gram(Eigen::Map<const Matrix>(links.data(), q * p, count));
  }
  return products;
}

CovarianceRates rates_of(const Fit& fit) {
  const Index p = fit.covariance.border;
  const auto& [changes, stated] = fit.variance_errors;
  CovarianceRates rates{std::vector<Matrix>(changes.cols(), Matrix::Zero(p, p)),
                        fit.covariance.corner.bottomRightCorner(p, p)};
  if (p == 0) return rates;
  Index at = 1;
  for (const FittedFactor& factor : fit.factors) {
    const Matrix products = link_products(fit, factor);
    for (Index j = 0; j < factor.size(); ++j) {
      for (Index i = 0; i < factor.size(); ++i, ++at) {
        for (Index k = 0; k < changes.cols(); ++k)
          rates.changes[k] += changes(at, k) * products.block(i * p, j * p, p, p);
      }
    }
  }
  Matrix covariance = rates.precision;
  if (stated.size() > 0) {
    const Matrix held = product(covariance, product(stated, covariance));
    for (Index k = 0; k < changes.cols(); ++k) rates.changes[k] -= changes(0, k) * held;
  }
  require_intact(cholesky(covariance), "the covariance of the effects");
  rates.precision = row_gram(invert_upper(covariance));
  return rates;
}

// `changes` are those of the variance over σ², under each of the fit's errors.
double dof_of_variance(const Fit& fit, const Vector& changes, double variance) {
  if (!(variance > 0 && variance < kInfinity)) return fit.dof;
  double squares = 0;
  for (Index k = 0; k < changes.size(); ++k)
    squares += square(fit.variance_errors.changes(0, k) + changes[k] / variance);
  return std::max(2 / squares, kNoDof);
}

}  // namespace

const CovarianceRates& Fit::covariance_rates() const {
  return rates_.get([&] { return std::make_shared<CovarianceRates>(rates_of(*this)); });
}

Vector Fit::contrast_dofs(const MatrixView& combinations) const {
  const Index d = features(), p = fixed_map.cols(), count = combinations.rows();
  if (combinations.cols() != d + has_intercept) refuse("a contrast must weigh every parameter");
  Vector found = Vector::Constant(count, dof);
  if (counted_dofs.size() > 0) {
    const auto of_parameters = counted_dofs.tail(combinations.cols()).transpose().array();
    for (Index i = 0; i < count && combinations.cols() > 0; ++i)
      found[i] = (combinations.row(i).array() != 0).select(of_parameters, kInfinity).minCoeff();
    return found;
  }
  if (p == 0 || count == 0) return found;

  // c₀b + cᵀw = c₀ level + (c - c₀ centre)ᵀw, which has no large terms that cancel.
  Matrix centred = Matrix::Zero(d + 1, count);
  centred.bottomRows(combinations.cols()) = combinations.transpose();
  centred.bottomRows(d) -= centre * centred.row(0);
  Matrix fixed = transposed_product(fixed_map, centred);
  const Vector norms = column_norms(fixed);
  for (Index i = 0; i < count; ++i) fixed.col(i) /= norms[i] > 0 ? norms[i] : 1;
  const auto quadratic = [&](const MatrixView& matrix) -> Vector {
    return product(matrix, fixed).cwiseProduct(fixed).colwise().sum();
  };
  const Vector variances = quadratic(covariance.corner.bottomRightCorner(p, p));
  const std::vector<Matrix>& rates = covariance_rates().changes;
  Matrix changes(length(rates), count);
  for (Index k = 0; k < length(rates); ++k) changes.row(k) = quadratic(rates[k]);
  for (Index i = 0; i < count; ++i) found[i] = dof_of_variance(*this, changes.col(i), variances[i]);
  return found;
}

MeanDofs::MeanDofs(const Fit& fit)
    : fit_(fit), rates_(fit.covariance_rates()), of_effects_(fit.effect_covariance()) {
  Index slots = 0;
  for (const FittedFactor& factor : fit.factors) slots += factor.size();
  links_.resize(fit.covariance.border, slots);
  fixed_ = through_fixed_ = scratch_ = Vector::Zero(fit.covariance.border);
  whole_ = indirect_ = Vector::Zero(slots);
  changes_.resize(length(rates_.changes));
}

double MeanDofs::operator()(const double* fixed, Index stride, const std::vector<Loading>& loadings,
                            double variance) {
  const Index p = fixed_.size();
  const auto quadratic = [&](const Matrix& matrix, const Vector& x) {
    double sum = 0;
    for (Index j = 0; j < p; ++j) sum += x[j] * matrix.col(j).dot(x);
    return sum;
  };
  // Regress the mean on β. Any other group's covariance with the mean goes through that regression.
  scratch_.setZero();
  for (Index a = 0; a < length(loadings); ++a) {
    if (loadings[a].effect < 0) continue;
    copy_links(fit_.covariance, loadings[a].effect, links_.data() + a * p);
    scratch_ += loadings[a].value * links_.col(a);
  }
  for (Index j = 0; j < p; ++j) {
    fixed_[j] = fixed[j * stride];
    through_fixed_[j] = fixed_[j] + rates_.precision.col(j).dot(scratch_);
  }
  for (Index k = 0; k < changes_.size(); ++k)
    changes_[k] = quadratic(rates_.changes[k], through_fixed_);

  // For the row's groups, replace that indirect covariance by the whole one.
  for (Index a = 0; a < length(loadings); ++a) {
    const auto [effect, value] = loadings[a];
    whole_[a] = effect < 0 ? value : links_.col(a).dot(fixed_);
    indirect_[a] = effect < 0 ? 0 : links_.col(a).dot(through_fixed_);
    for (const Loading& other : loadings) {
      if (effect >= 0 && other.effect >= 0)
        whole_[a] += other.value * of_effects_(fit_, other.effect, effect);
    }
  }
  Index first = 0, at = 1;
  for (const FittedFactor& factor : fit_.factors) {
    for (Index j = first; j < first + factor.size(); ++j) {
      for (Index i = first; i < first + factor.size(); ++i, ++at) {
        const double both = whole_[i] * whole_[j] - indirect_[i] * indirect_[j];
        for (Index k = 0; k < changes_.size(); ++k)
          changes_[k] += both * fit_.variance_errors.changes(at, k);
      }
    }
    first += factor.size();
  }
  return dof_of_variance(fit_, changes_, variance);
}

}  // namespace bayeslin::hierarchical
