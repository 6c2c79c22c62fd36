#include "core/statistics/scores.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/level_sweep.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

// A row with so little left of its residual alone determines a parameter, and has no score.
constexpr double kNoSpareLeverage = 1e-9;

// The scores of some rows: for each target, a column for each row. For clusters it is the score of
// all the row's weight, for HAC that of one unit, and otherwise one whose square is the row's share
// of the products.
class RowScores {
 public:
  RowScores(const ScoredFits& given, Robust kind)
      : fits_(given.fits), absorbed_(given.absorbed), kind_(kind) {
    for (const Posterior* fit : fits_) {
      const Matrix basis = score_basis(*fit);
      Matrix& map = maps_.emplace_back(basis.rows(), basis.cols() + 1);
      map.leftCols(basis.cols()) = basis;
      map.col(basis.cols()) = fit->coef;
    }
    if (absorbed_ && needs_leverage() && absorbed_->table.factors() > 1)
      absorbed_->level_leverage();
  }

  Index size(Index t) const { return maps_[t].cols() - 1; }

  // Calls finish(scores, frequencies, first row) on threads, and then what it returns, in order.
  template <class Finish>
  void pass(const Data& data, const FactorCodes& levels, Finish finish) const {
    const Index d = fits_.at(0)->features(), columns = d + length(fits_) * size(0);
    if (data.x.columns() != d || data.y.columns() != length(fits_))
      refuse("the rows do not match the fit");
    const Index step = std::max<Index>((1 << 15) / columns, 4 * d);
    const double flops = double(data.rows()) * double(columns + 8) * double(size(0) + 8);
    parallel_in_order(ceil_divide(data.rows(), step), flops, [&](Index i) {
      const Data given = data.slice(i * step, std::min(step, data.rows() - i * step));
      Buffer storage;
      const Data part = absorbed_ ? absorbed_->within(given, levels, i * step, storage) : given;
      const Vector of_levels = absorbed_ && needs_leverage()
                                   ? absorbed_->leverages(levels, i * step, part.rows())
                                   : Vector::Zero(part.rows());
      std::vector<Matrix> scores;
      for (Index t = 0; t < length(fits_); ++t) scores.push_back(of_target(part, t, of_levels));
      return finish(std::move(scores), part.frequencies(), i * step);
    });
  }

 private:
  bool needs_leverage() const { return kind_ == Robust::hc2 || kind_ == Robust::hc3; }

  Matrix of_target(const Data& part, Index t, const Vector& level_leverages) const {
    const Posterior& fit = *fits_[t];
    const Index count = part.rows();
    Vector constants = Vector::Zero(size(t) + 1);
    constants[0] = std::sqrt(fit.base_leverage());
    const SplitRows split(part.x);
    const RowMap map(split, fit.mean, maps_[t], constants, RowMap::Use::values);
    Block x(count, split.plain.columns()), mapped(count, size(t) + 1), y(count, 1);
    split.plain.pack(0, count, Vector(split.plain_part(fit.mean.origin)).data(), x);
    map.apply(0, x, mapped);
    part.y.column(t).pack(0, count, &fit.level, y);
    const auto whitened = mapped.view().leftCols(size(t));

    Vector factors(count);
    part.weights(0, count, factors.data());
    if (kind_ != Robust::clusters) {
      const Vector frequencies = part.frequencies();
      factors = (frequencies.array() > 0).select(factors.cwiseQuotient(frequencies), 0);
      Vector spare = Vector::Ones(count);
      if (needs_leverage()) {
        const Vector leverages = whitened.rowwise().squaredNorm() + level_leverages;
        spare.array() -= leverages.array() * factors.array() * frequencies.array().min(1.0);
      }
      for (Index i = 0; i < count && kind_ != Robust::hac; ++i) {
        const double raised = kind_ == Robust::hc3 ? square(spare[i]) : spare[i];
        factors[i] *= spare[i] > kNoSpareLeverage ? std::sqrt(frequencies[i] / raised) : 0;
      }
    }
    const Vector residuals = (y.view().col(0) - mapped.view().col(size(t))).cwiseProduct(factors) /
                             std::sqrt(fit.prior.noise);
    return (residuals.asDiagonal() * whitened).transpose();
  }

  std::vector<const Posterior*> fits_;
  const Absorbed* absorbed_;
  Robust kind_;
  std::vector<Matrix> maps_;  // each target's basis, and then its coefficients
};

}  // namespace

Matrix score_basis(const Posterior& fit) {
  const Precision& precision = *fit.precision;
  if (precision.subspace())
    refuse(
        "robust errors need more rows than features: the residuals of a wide fit say too little");
  Matrix basis = Matrix::Zero(precision.size(), precision.rank() + 1);
  for (Index i = 0; i < precision.rank(); ++i) {
    const Index feature = precision.deficient() ? precision.deficient()->kept[i] : i;
    basis.row(feature).tail(precision.rank()) = precision.whitener().row(i);
  }
  return basis;
}

std::vector<Matrix> score_products(const ScoredFits& fits, Robust kind, const Data& data,
                                   const FactorCodes& levels) {
  const RowScores scores(fits, kind);
  std::vector<Matrix> totals;
  for (Index t = 0; t < length(fits.fits); ++t)
    totals.push_back(Matrix::Zero(scores.size(t), scores.size(t)));
  scores.pass(data, levels, [&](std::vector<Matrix> found, const Vector&, Index) {
    for (Matrix& of_target : found) of_target = row_gram(of_target);
    return [&totals, found = std::move(found)] {
      for (Index t = 0; t < length(totals); ++t) totals[t] += found[t];
    };
  });
  return totals;
}

std::vector<Matrix> cluster_scores(const ScoredFits& fits, const Data& data,
                                   const FactorCodes& levels, const FactorCodes& clusters,
                                   const Indices& counts) {
  const RowScores scores(fits, Robust::clusters);
  Index height = 1;
  for (Index t = 0; t < length(fits.fits); ++t) height += scores.size(t);
  std::vector<Matrix> totals;
  for (const Index count : counts) {
    require_memory(double(count), double(height), 2, "Use fewer clusters or features");
    totals.push_back(Matrix::Zero(height, count));
  }
  scores.pass(data, levels, [&](std::vector<Matrix> found, Vector frequencies, Index start) {
    return [&, found = std::move(found), frequencies = std::move(frequencies), start] {
      for (Index c = 0; c < length(totals); ++c) {
        const Code* const codes = clusters[c] + start;
        double* sums = totals[c].data();
        add_to_levels(frequencies.data(), frequencies.size(), 1, codes, sums++, height);
        for (const Matrix& of_target : found) {
          add_to_levels(of_target.data(), of_target.cols(), of_target.rows(), codes, sums, height);
          sums += of_target.rows();
        }
      }
    };
  });
  return totals;
}

void WindowProducts::Window::pass(const MatrixView& scores, const Vector& frequencies) {
  if ((frequencies.array() != frequencies.array().floor()).any()) {
    refuse("covariance=\"HAC\" takes a count for so many rows in a row, so counts must be whole");
  }
  const double most = double(recent.cols());
  Matrix sums(sum.size(), Index(frequencies.cwiseMin(most).sum()));
  for (Index i = 0, filled = 0; i < scores.cols(); ++i) {
    for (Index copy = 0; double(copy) < std::min(frequencies[i], most); ++copy) {
      sum += scores.col(i) - recent.col(next);
      recent.col(next) = scores.col(i);
      next = next + 1 < recent.cols() ? next + 1 : 0;
      if (next == 0) sum = recent.rowwise().sum();  // so that no rounding builds up
      sums.col(filled++) = sum;
    }
    // Further copies leave the window as it is.
    if (frequencies[i] > most) sums.col(filled - 1) *= std::sqrt(1 + frequencies[i] - most);
  }
  products += row_gram(sums);
}

void WindowProducts::start(Index lags) {
  if (lags < 0) refuse("lags must not be negative");
  for (const Posterior* fit : fits_.fits) {
    const Index size = fit->precision->rank() + 1;
    require_memory(double(size + lags), double(size * length(fits_.fits)), 2,
                   "Use fewer targets, or fewer lags");
    windows_.push_back(
        {Matrix::Zero(size, lags + 1), Matrix::Zero(size, size), Vector::Zero(size)});
  }
}

void WindowProducts::add(const Data& data, const FactorCodes& levels) {
  const RowScores scores(fits_, Robust::hac);
  scores.pass(data, levels, [&](std::vector<Matrix> found, Vector frequencies, Index) {
    return [this, found = std::move(found), frequencies = std::move(frequencies)] {
      for (Index t = 0; t < length(windows_); ++t) windows_[t].pass(found[t], frequencies);
    };
  });
}

void WindowProducts::hold(const Data& data, const FactorCodes& levels) {
  const RowScores scores(fits_, Robust::hac);
  held_.resize(fits_.fits.size());
  require_memory(double(length(held_frequencies_) + data.rows()),
                 double(scores.size(0) * length(held_) + 4), 2,
                 "HAC holds the rows to sort them. Cluster by the panel's units instead");
  scores.pass(data, levels, [&](std::vector<Matrix> found, Vector frequencies, Index) {
    return [this, found = std::move(found), frequencies = std::move(frequencies)] {
      for (Index t = 0; t < length(held_); ++t)
        held_[t].insert(held_[t].end(), found[t].data(), found[t].data() + found[t].size());
      held_frequencies_.insert(held_frequencies_.end(), frequencies.begin(), frequencies.end());
    };
  });
}

void WindowProducts::add_held(const Indices& order, const Indices& steps, bool has_copies) {
  constexpr Index kPeriodsAtOnce = 1024;
  const auto is_held = [&](Index i) { return i >= 0 && i < length(held_frequencies_); };
  if (order.size() != steps.size() || !std::all_of(order.begin(), order.end(), is_held))
    refuse("the order does not match the rows");
  for (Index t = 0; t < length(held_); ++t) {
    Window& window = windows_.at(t);
    const Index size = window.sum.size();
    Matrix scores(size, kPeriodsAtOnce);
    Vector repeats(kPeriodsAtOnce);
    Index filled = 0;
    const auto start_period = [&](double times) {
      if (filled == kPeriodsAtOnce) {
        poll_interrupt();
        window.pass(scores, repeats);
        filled = 0;
      }
      scores.col(filled).setZero();
      repeats[filled++] = times;
    };
    for (Index k = 0; k < length(order); ++k) {
      const double frequency = held_frequencies_[order[k]];
      // A period with no row has a score of zero.
      if (steps[k] > 1) start_period(double(steps[k] - 1));
      if (steps[k] > 0 || k == 0) start_period(has_copies ? frequency : 1);
      scores.col(filled - 1) +=
          (has_copies ? 1 : frequency) * Numbers(held_[t].data() + order[k] * size, size);
    }
    window.pass(scores.leftCols(filled), repeats.head(filled));
  }
}

std::vector<Matrix> WindowProducts::finish() {
  std::vector<Matrix> totals;
  for (Window& window : windows_) {
    const Index lags = window.recent.cols() - 1;
    window.pass(Matrix::Zero(window.sum.size(), lags), Vector::Ones(lags));
    totals.push_back(window.products / double(lags + 1));
  }
  return totals;
}

std::optional<Nesting> nesting_of(const Code* levels, const Code* clusters, Index rows,
                                  const Vector& weights) {
  Nesting nesting;
  if (rows == 0) return nesting;
  std::vector<Code> cluster_of(size_t(*std::max_element(levels, levels + rows) + 1), -1);
  for (Index i = 0; i < rows; ++i) {
    if (levels[i] < 0 || (weights.size() > 0 && weights[i] == 0)) continue;
    Code& known = cluster_of[levels[i]];
    if (known == clusters[i]) continue;
    if (known >= 0) return std::nullopt;
    known = clusters[i];
    nesting.first.push_back(levels[i]);
    nesting.second.push_back(clusters[i]);
  }
  return nesting;
}

}  // namespace bayeslin
