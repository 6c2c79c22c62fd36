#include "core/statistics/scores.hpp"

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/level_sweep.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

// A row with so little left of its residual alone determines a parameter, and has no score.
constexpr double kNoSpareLeverage = 1e-9;

bool needs_leverage(Robust kind) { return kind == Robust::hc2 || kind == Robust::hc3; }

// Returns what multiplies each row's residual in its score. `leverages` may be empty, and have this
// relative error.
Vector residual_factors(const Data& part, Robust kind, const Vector& leverages, double error) {
  Vector factors(part.rows());
  part.weights(0, part.rows(), factors.data());
  if (kind == Robust::clusters) return factors;
  const Vector frequencies = part.frequencies();
  factors = (frequencies.array() > 0).select(factors.cwiseQuotient(frequencies), 0);
  Vector spare = Vector::Ones(part.rows());
  if (leverages.size() > 0)
    spare.array() -= leverages.array() * factors.array() * frequencies.array().min(1.0);
  if (error > 0) spare = spare.cwiseMax(3 * error);
  for (Index i = 0; i < part.rows() && kind != Robust::hac; ++i) {
    const double raised = kind == Robust::hc3 ? square(spare[i]) : spare[i];
    factors[i] *= spare[i] > kNoSpareLeverage ? std::sqrt(frequencies[i] / raised) : 0;
  }
  return factors;
}

// Where the columns are mostly by level, a score is sparse until it is whitened. It is then kept as
// r [1, x - shift], and only its sums are whitened.
bool has_sparse_scores(const ScoredFits& fits, const Rows& rows) {
  return !fits.absorbed && is_mostly_by_level(rows);
}

// Returns each row's r, in units of σ and with its factor.
Vector scored_residuals(const Posterior& fit, const Data& of_target, Robust kind) {
  Vector means(of_target.rows()), leverages(needs_leverage(kind) ? of_target.rows() : 0);
  fit.predict(of_target.x, {means.data()}, {}, false);
  if (needs_leverage(kind)) fit.leverage(of_target.x, {leverages.data()});
  return (of_target.y.to_matrix() - means)
             .cwiseProduct(residual_factors(of_target, kind, leverages, 0)) /
         std::sqrt(fit.prior.noise);
}

// Returns the map from [1, x - shift] to the whitened score, as the factor on the right.
Matrix whitener_from(const Posterior& fit, const Centre& shift) {
  const Matrix basis = score_basis(fit);
  Matrix map(basis.rows() + 1, basis.cols());
  map << transposed_product(Vector(shift - fit.mean), basis), basis;
  map(0, 0) = std::sqrt(fit.base_leverage());
  return map;
}

Matrix whitener_of_sparse(const Posterior& fit, const Rows& rows) {
  const SparseCopy none(rows.slice(0, 0), fit.mean.origin);
  return whitener_from(fit, {none.shift(), Vector::Zero(fit.features())});
}

// Adds the sparse score of each row i to column place_of(i) of `sums`.
template <class PlaceOf>
void add_sparse_scores(const Posterior& fit, const Rows& rows, const Vector& residuals,
                       Matrix& sums, PlaceOf place_of) {
  constexpr Index kRows = 4096;
  for (Index first = 0; first < rows.rows(); first += kRows) {
    poll_interrupt();
    const SparseCopy copy(rows.slice(first, std::min(kRows, rows.rows() - first)), fit.mean.origin);
    const Sparse x = copy.matrix();
    for (Index i = 0; i < x.rows; ++i) {
      double* const sum = &sums(0, place_of(first + i));
      const double residual = residuals[first + i];
      sum[0] += residual;
      x.for_each(i, [&](Index j, double value) { sum[1 + j] += residual * value; });
    }
  }
}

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
    if (absorbed_ && needs_leverage(kind) && absorbed_->table.factors() > 1)
      leverage_error_ = absorbed_->level_covariance().error();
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
      const Vector of_levels = absorbed_ && needs_leverage(kind_)
                                   ? absorbed_->leverages(levels, i * step, part.rows())
                                   : Vector::Zero(part.rows());
      std::vector<Matrix> scores;
      for (Index t = 0; t < length(fits_); ++t) scores.push_back(of_target(part, t, of_levels));
      return finish(std::move(scores), part.frequencies(), i * step);
    });
  }

 private:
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

    Vector leverages;
    if (needs_leverage(kind_)) leverages = whitened.rowwise().squaredNorm() + level_leverages;
    const Vector factors = residual_factors(part, kind_, leverages, leverage_error_);
    const Vector residuals = (y.view().col(0) - mapped.view().col(size(t))).cwiseProduct(factors) /
                             std::sqrt(fit.prior.noise);
    return (residuals.asDiagonal() * whitened).transpose();
  }

  std::vector<const Posterior*> fits_;
  const Absorbed* absorbed_;
  Robust kind_;
  double leverage_error_ = 0;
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

Matrix whitened_products(const Posterior& fit, const Rows& rows, const Vector& weights) {
  const Index d = fit.features();
  if (rows.columns() != d) refuse("the rows do not match the fit");
  const Vector zeros = Vector::Zero(rows.rows());
  const Moments moments = accumulate({rows, Rows::of(zeros), Rows::of(weights)}, false);
  const Matrix map = whitener_from(fit, moments.weight > 0 ? moments.mean.segment(0, d) : fit.mean);
  const auto basis = map.bottomRows(d);
  return moments.weight * gram(map.topRows(1)) +
         transposed_product(basis, product(moments.second_moments.topLeftCorner(d, d), basis));
}

std::vector<Matrix> score_products(const ScoredFits& fits, Robust kind, const Data& data,
                                   const FactorCodes& levels) {
  std::vector<Matrix> totals;
  if (has_sparse_scores(fits, data.x)) {
    for (Index t = 0; t < length(fits.fits); ++t) {
      const Vector residuals = scored_residuals(*fits.fits[t], data.of_target(t), kind);
      totals.push_back(whitened_products(*fits.fits[t], data.x, residuals.cwiseAbs2()));
    }
    return totals;
  }
  const RowScores scores(fits, kind);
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
    prefer_huge_pages(totals.emplace_back(height, count));
    totals.back().setZero();
  }
  if (has_sparse_scores(fits, data.x)) {
    const Vector frequencies = data.frequencies();
    for (Index t = 0, first = 1; t < length(fits.fits); first += scores.size(t++)) {
      const Posterior& fit = *fits.fits[t];
      const Vector residuals = scored_residuals(fit, data.of_target(t), Robust::clusters);
      const Matrix whitener = whitener_of_sparse(fit, data.x);
      for (Index c = 0; c < length(totals); ++c) {
        Matrix sums = Matrix::Zero(whitener.rows(), counts[c]);
        add_sparse_scores(fit, data.x, residuals, sums, [&](Index i) { return clusters[c][i]; });
        totals[c].middleRows(first, scores.size(t)) = transposed_product(whitener, sums);
        if (t == 0)
          add_to_levels(frequencies.data(), data.rows(), 1, clusters[c], totals[c].data(), height);
      }
    }
    return totals;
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
  if (is_sparse) {  // only the entries that these rows or the window have take part
    Vector sizes = Vector::Zero(sum.size());
    for (const MatrixView& all : {scores, MatrixView(recent)}) {
      for (Index i = 0; i < all.cols(); ++i) sizes += all.col(i).cwiseAbs();
    }
    Indices used;
    for (Index j = 0; j < sizes.size(); ++j)
      if (sizes[j] != 0) used.push_back(j);
    Window part{recent(used, Eigen::all), Matrix::Zero(length(used), length(used)), {}, next};
    part.sum = part.recent.rowwise().sum();
    part.pass(Matrix(scores(used, Eigen::all)), frequencies);
    recent(used, Eigen::all) = part.recent;
    products(used, used) += part.products;
    next = part.next;
    return;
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

// Sparse scores pay only while a window holds few of the levels.
void WindowProducts::note_whitening(const Rows& rows) {
  constexpr Index kColumnsForLag = 8;
  if (!whiteners_.empty() || !has_sparse_scores(fits_, rows) ||
      kColumnsForLag * windows_.at(0).recent.cols() > rows.columns())
    return;
  for (Index t = 0; t < length(windows_); ++t) {
    const Index size = whiteners_.emplace_back(whitener_of_sparse(*fits_.fits[t], rows)).rows();
    windows_[t] = {Matrix::Zero(size, windows_[t].recent.cols()), Matrix::Zero(size, size),
                   Vector::Zero(size), 0, true};
  }
}

void WindowProducts::add(const Data& data, const FactorCodes& levels) {
  constexpr Index kRows = 32;  // whose scores stay in cache
  note_whitening(data.x);
  for (Index t = 0; t < length(whiteners_); ++t) {
    const Posterior& fit = *fits_.fits[t];
    const Vector residuals = scored_residuals(fit, data.of_target(t), Robust::hac);
    const Vector frequencies = data.frequencies();
    for (Index first = 0; first < data.rows(); first += kRows) {
      const Index count = std::min(kRows, data.rows() - first);
      Matrix scores = Matrix::Zero(whiteners_[t].rows(), count);
      add_sparse_scores(fit, data.x.slice(first, count), residuals.segment(first, count), scores,
                        [](Index i) { return i; });
      windows_[t].pass(scores, frequencies.segment(first, count));
    }
  }
  if (!whiteners_.empty()) return;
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
  for (Index t = 0; t < length(whiteners_); ++t)
    totals[t] = transposed_product(whiteners_[t], product(totals[t], whiteners_[t]));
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
