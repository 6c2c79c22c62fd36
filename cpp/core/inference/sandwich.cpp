#include "core/inference/sandwich.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/level_sweep.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

// A row with so little left of its residual alone determines a parameter, and has no score.
constexpr double kNoSpareLeverage = 1e-9;

// The F statistic of all the coefficients, given a root of their whitened covariance.
double wald_statistic(const Posterior& fit, const Matrix& root) {
  constexpr double kSingularRoot = 1e-6;
  const Precision& precision = *fit.precision;
  Matrix factor = precision.rank() > 0 ? row_gram(root) : Matrix();
  const Vector norms = factor.diagonal().cwiseSqrt();
  if (factor.size() == 0 || !cholesky(factor) ||
      !(factor.diagonal().minCoeff() > kSingularRoot * norms.maxCoeff()))
    return std::numeric_limits<double>::quiet_NaN();
  const Matrix whitened = product(precision.dense_root().topRows(precision.rank()), fit.coef) /
                          std::sqrt(fit.prior.noise);
  return solve_upper_transposed(factor, whitened).squaredNorm() / double(precision.rank());
}

}  // namespace

Matrix SandwichSums::Windows::pass(const MatrixView& scores, const Vector& frequencies) {
  if ((frequencies.array() != frequencies.array().floor()).any()) {
    refuse("covariance=\"HAC\" takes a weight for so many rows in a row, so weights must be whole");
  }
  const double most = double(length());
  Matrix sums(sum_.size(), Index(frequencies.cwiseMin(most).sum()));
  for (Index i = 0, filled = 0; i < scores.cols(); ++i) {
    for (Index copy = 0; double(copy) < std::min(frequencies[i], most); ++copy) {
      sum_ += scores.col(i) - recent_.col(next_);
      recent_.col(next_) = scores.col(i);
      next_ = next_ + 1 < length() ? next_ + 1 : 0;
      if (next_ == 0) sum_ = recent_.rowwise().sum();  // so that no rounding builds up
      sums.col(filled++) = sum_;
    }
    // Further copies leave the window as it is.
    if (frequencies[i] > most) sums.col(filled - 1) *= std::sqrt(1 + frequencies[i] - most);
  }
  return sums;
}

SandwichSums::SandwichSums(std::vector<Posterior> fits, const Absorbed* absorbed, Robust kind,
                           Index lags, const Indices& clusters)
    : fits_(std::move(fits)), absorbed_(absorbed), kind_(kind) {
  const Precision& precision = *fits_.at(0).precision;
  const Index size = precision.rank() + 1, targets = length(fits_);
  if (lags < 0 || (kind == Robust::clusters) != (clusters.size() == 1 || clusters.size() == 3))
    refuse("the lags or the clusters do not suit this covariance");
  basis_.setZero(precision.size(), size);
  for (Index i = 0; i < precision.rank(); ++i) {
    basis_.row(precision.deficient() ? precision.deficient()->kept[i] : i).tail(size - 1) =
        precision.whitener().row(i);
  }
  require_memory(double(size + lags), double(size * targets), 2,
                 "Use fewer targets, or fewer lags");
  products_.assign(targets, Matrix::Zero(size, size));
  if (kind == Robust::hac) windows_.assign(targets, Windows(size, lags + 1));
  for (const Index count : clusters) {
    require_memory(double(count), double(size * targets), 2, "Use fewer clusters or features");
    sums_.push_back(Matrix::Zero(size * targets, count));
    is_used_.emplace_back(count);
  }
  if (!absorbed) return;
  for (const Index levels : absorbed->table.sizes)
    owners_.insert(owners_.end(), std::min<size_t>(clusters.size(), 2),
                   std::vector<Code>(levels, -1));
  if ((kind == Robust::hc2 || kind == Robust::hc3) && absorbed->table.factors() > 1)
    absorbed->level_leverage();
}

// For each target, a column for each of these rows, in units of σ. For clusters it is the score of
// all the row's weight, for HAC that of one unit, and otherwise one whose square is the row's share
// of M.
std::vector<Matrix> SandwichSums::scores(const Data& given, const FactorCodes& levels,
                                         Index start) const {
  Buffer storage;
  const Data part = absorbed_ ? absorbed_->within(given, levels, start, storage) : given;
  const Posterior& first = fits_[0];
  const Index count = part.rows(), d = first.features(), size = basis_.cols();
  if (part.x.columns() != d || part.y.columns() != length(fits_))
    refuse("the rows do not match the fit");
  Matrix maps(d, size + length(fits_));
  Vector constants = Vector::Zero(maps.cols()), levels_of_y(length(fits_));
  maps.leftCols(size) = basis_;
  constants[0] = std::sqrt(first.base_leverage());
  for (Index t = 0; t < length(fits_); ++t) {
    maps.col(size + t) = fits_[t].coef;
    levels_of_y[t] = fits_[t].level;
  }
  const SplitRows split(part.x);
  const RowMap map(split, first.mean, maps, constants, RowMap::Use::values);
  Block x(count, split.plain.columns()), mapped(count, maps.cols()), y(count, length(fits_));
  split.plain.pack(0, count, Vector(split.plain_part(first.mean.origin)).data(), x);
  map.apply(0, x, mapped);
  part.y.pack(0, count, levels_of_y.data(), y);
  const auto whitened = mapped.view().leftCols(size);

  Vector factors(count);
  part.weights(0, count, factors.data());
  if (kind_ != Robust::clusters) {
    const Vector frequencies = part.frequencies();
    factors = (frequencies.array() > 0).select(factors.cwiseQuotient(frequencies), 0);
    Vector spare = Vector::Ones(count);
    if (kind_ == Robust::hc2 || kind_ == Robust::hc3) {
      Vector leverages = whitened.rowwise().squaredNorm();
      if (absorbed_) leverages += absorbed_->leverages(levels, start, count);
      spare.array() -= leverages.array() * factors.array() * frequencies.array().min(1.0);
    }
    for (Index i = 0; i < count && kind_ != Robust::hac; ++i) {
      const double raised = kind_ == Robust::hc3 ? square(spare[i]) : spare[i];
      factors[i] *= spare[i] > kNoSpareLeverage ? std::sqrt(frequencies[i] / raised) : 0;
    }
  }
  std::vector<Matrix> all;
  for (Index t = 0; t < length(fits_); ++t) {
    const Vector residuals = (y.view().col(t) - mapped.view().col(size + t)).cwiseProduct(factors) /
                             std::sqrt(fits_[t].prior.noise);
    all.emplace_back((residuals.asDiagonal() * whitened).transpose());
  }
  return all;
}

void SandwichSums::add_to_clusters(const std::vector<Matrix>& scores, const Vector& frequencies,
                                   const FactorCodes& levels, const FactorCodes& clusters,
                                   Index start) {
  const Index size = basis_.cols(), count = frequencies.size();
  for (Index c = 0; c < length(sums_); ++c) {
    const Code* const codes = clusters[c] + start;
    for (Index i = 0; i < count; ++i) is_used_[c][codes[i]] |= char(frequencies[i] > 0);
    for (Index t = 0; t < length(fits_); ++t)
      add_to_levels(scores[t].data(), count, size, codes, &sums_[c](t * size, 0), sums_[c].rows());
  }
  for (Index pair = 0, each = std::min<Index>(length(sums_), 2); pair < length(owners_); ++pair) {
    const Code *level = levels[pair / each] + start, *cluster = clusters[pair % each] + start;
    for (Index i = 0; i < count && !owners_[pair].empty(); ++i) {
      if (level[i] < 0 || frequencies[i] == 0) continue;
      Code& owner = owners_[pair][level[i]];
      if (owner < 0) owner = cluster[i];
      if (owner != cluster[i]) owners_[pair].clear();
    }
  }
}

void SandwichSums::add(const Data& data, const FactorCodes& levels, const FactorCodes& clusters) {
  const Index size = basis_.cols(), columns = basis_.rows() + length(fits_) * size;
  const Index step = std::max<Index>((1 << 15) / columns, 4 * basis_.rows());
  const double flops = double(data.rows()) * double(columns + 8) * double(size + 8);
  parallel_in_order(ceil_divide(data.rows(), step), flops, [&](Index i) {
    const Data part = data.slice(i * step, std::min(step, data.rows() - i * step));
    auto found = std::make_shared<std::vector<Matrix>>(scores(part, levels, i * step));
    const bool is_sequential = kind_ == Robust::hac || kind_ == Robust::clusters;
    for (Matrix& own : *found) {
      if (!is_sequential) own = row_gram(own);
    }
    return [&, found, frequencies = part.frequencies(), start = i * step] {
      if (kind_ == Robust::clusters)
        return add_to_clusters(*found, frequencies, levels, clusters, start);
      for (Index t = 0; t < length(fits_); ++t) {
        const Matrix& own = (*found)[t];
        products_[t] += kind_ == Robust::hac ? row_gram(windows_[t].pass(own, frequencies)) : own;
      }
    };
  });
}

Indices SandwichSums::cluster_counts() const {
  Indices counts;
  for (const auto& flags : is_used_) counts.push_back(std::count(flags.begin(), flags.end(), 1));
  return counts;
}

// For clusters. A factor that is nested in one has no say, since its effects cancel in the sums.
double SandwichSums::parameters() const {
  const Posterior& fit = fits_[0];
  Indices crossing;
  const Index factors = absorbed_ ? absorbed_->table.factors() : 0;
  for (Index f = 0; f < factors; ++f) {
    const Index each = length(owners_) / factors;
    if (owners_[f * each].empty() && owners_[f * each + each - 1].empty()) crossing.push_back(f);
  }
  if (length(crossing) == factors) return fit.row_weight() - fit.dof;
  return double(fit.precision->rank() + absorbed_->rank_bound(crossing));
}

Matrix SandwichSums::meat(Index t) {
  const double n = fits_[t].row_weight();
  const Index size = basis_.cols();
  if (kind_ == Robust::hac) {
    const Index lags = windows_[t].length() - 1;
    const Matrix last = windows_[t].pass(Matrix::Zero(size, lags), Vector::Ones(lags));
    return (products_[t] + row_gram(last)) / double(lags + 1);
  }
  if (kind_ != Robust::clusters)
    return products_[t] * (kind_ == Robust::hc1 ? n / fits_[t].dof : 1);
  const Indices counts = cluster_counts();
  Matrix total = Matrix::Zero(size, size);
  for (Index c = 0; c < length(counts); ++c) {
    const double factor = double(counts[c]) / double(counts[c] - 1);
    total += (c == 2 ? -factor : factor) * row_gram(sums_[c].middleRows(t * size, size));
  }
  return total * ((n - 1) / (n - parameters()));
}

std::vector<Posterior> SandwichSums::finish() {
  constexpr double kRoundingOfMeat = 1e-9;
  const Indices counts = cluster_counts();
  const Index fewest = counts.empty() ? 0 : *std::min_element(counts.begin(), counts.end());
  if (!counts.empty() && fewest < 2)
    refuse("cluster has only one key with any weight, and errors need two clusters at least");
  for (Index t = 0; t < length(fits_); ++t) {
    Posterior& fit = fits_[t];
    if (!(fit.dof > 0)) continue;  // every error is infinite
    const Matrix middle = meat(t);
    if (!middle.allFinite()) refuse("the covariance overflows float64. Rescale the data");
    const auto [values, vectors] = symmetric_spectrum(middle);
    was_indefinite_ =
        was_indefinite_ || values[0] < -kRoundingOfMeat * values.cwiseAbs().maxCoeff();
    const Matrix root = vectors * values.cwiseMax(0.0).cwiseSqrt().asDiagonal();
    fit.sandwich.root.resize(fit.features() + 1, root.cols());
    fit.sandwich.root.row(0) = std::sqrt(fit.base_leverage()) * root.row(0);
    fit.sandwich.root.bottomRows(fit.features()) = product(basis_, root);
    fit.sandwich.dof = counts.empty() ? fit.dof : double(fewest - 1);
    fit.sandwich.wald = wald_statistic(fit, root.bottomRows(root.rows() - 1));
  }
  return fits_;
}

}  // namespace bayeslin
