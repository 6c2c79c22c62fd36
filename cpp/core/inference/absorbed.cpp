#include "core/inference/absorbed.hpp"

#include <numeric>
#include <random>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/data/transposed.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

// Both are relative to a column's norm. The first is the residual at which the iteration stops, and
// the second is the error that it may leave where the levels are weakly linked.
constexpr double kLevelTolerance = 1e-12, kLevelError = 1e-8;
constexpr double kNullError = 1e-4;  // in the entries of the null vector, which start within ±32
constexpr Index kLevelsForExactRank = 2000;

Index within_rows(Index columns) {
  return std::max<Index>((1 << 15) / (columns + 2), 16 * columns);
}

// Returns a view of rows that are padded to whole cache lines.
Rows padded_rows(const double* values, Index count, Index width, Index whole, const char* name) {
  const Eigen::OuterStride<> stride(round_up(whole, kPerCacheLine));
  return rows_of_columns(
      Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>(values, width, count, stride), name);
}

}  // namespace

Absorbed Absorbed::of(CrossTable table, const std::vector<const GroupedMoments*>& levels) {
  const GroupedMoments& largest = *levels.at(0);
  const Index p = largest.columns(), count = largest.groups();
  for (Index f = 0; f < table.factors(); ++f) {
    const GroupedMoments& of_factor = *levels.at(f);
    if (!of_factor.diagonal || of_factor.columns() != p || of_factor.groups() != table.sizes[f])
      refuse("the levels do not match the table");
  }
  if (!table.has_every_level()) refuse("the levels do not match the table");
  Absorbed fits;
  fits.features = largest.features;
  fits.targets = largest.targets;
  fits.table = std::move(table);
  fits.first_weights = largest.table.row(1);
  fits.first.resize(2 * p + 1, count + 1);
  prefer_huge_pages(fits.first);
  fits.first.setZero();
  fits.first.topLeftCorner(2 * p, count) = largest.table.middleRows(2, 2 * p);
  fits.total_weight = fits.first_weights.sum();
  const Vector shares = fits.first_weights / fits.total_weight;
  Vector centre = Vector::Zero(p), squares = Vector::Zero(p);
  for (Index g = 0; g < count; ++g)
    centre += shares[g] * (fits.first.col(g).head(p) - fits.first.col(0).head(p));
  fits.first.col(count).head(p) = centre += fits.first.col(0).head(p);
  for (Index g = 0; g < count; ++g) {
    squares += Numbers(largest[g].packed(), p) +
               fits.first_weights[g] * (fits.first.col(g).head(p) - centre).cwiseAbs2();
  }
  if (!(squares.array() < kLargestSquare).all())
    refuse("a sum of squares would overflow. Rescale the data or the weights");
  fits.norms = squares.cwiseSqrt();
  fits.rank = count;
  fits.others.resize(p + 1, 0);
  if (fits.table.factors() > 1) fits.fit_others(levels);
  auto typical = fits.first.col(count).tail(p + 1);
  for (Index g = 0; g < count; ++g) {
    typical += shares[g] * fits.first.col(g).tail(p + 1);
    typical.head(p) += shares[g] * (fits.first.col(g).head(p) - centre);
  }
  return fits;
}

// The iteration is on columns of unit norm, padded so that each level fills whole cache lines.
void Absorbed::fit_others(const std::vector<const GroupedMoments*>& levels) {
  const Index p = columns(), count = table.sizes[0], width = round_up(p + 1, kPerCacheLine);
  const double total = total_weight;
  const Vector centre = first.col(count).head(p);
  const Vector unit = (norms.array() > 0).select(norms / std::sqrt(total), 1);
  const auto scaled_mean = [&](GroupView level) {
    return ((Numbers(level.origin(), p) - centre) + Numbers(level.offset(), p)).cwiseQuotient(unit);
  };
  Matrix given(width, count), right = Matrix::Zero(width, table.all_places()), found = right;
  prefer_huge_pages(given);
  given.setZero();
  for (Index g = 0; g < count; ++g) given.col(g).head(p) = scaled_mean((*levels[0])[g]);
  place_weights.setZero(table.all_places());
  std::mt19937 random;  // its sequence is the same everywhere
  for (Index f = 1; f < table.factors(); ++f) {
    for (Index g = 0, place = table.first_place(f); g < table.sizes[f]; ++g, ++place) {
      place_weights[place] = (*levels[f])[g].weight();
      right.col(place).head(p) = place_weights[place] * scaled_mean((*levels[f])[g]);
      found(p, place) = std::ldexp(double(random()), -26) - 32;
    }
  }
  Vector tolerances = Vector::Constant(width, kLevelTolerance * std::sqrt(total));
  tolerances[p] *= 32;
  const LevelEquations posed = equations();
  Matrix residual;
  posed.sweep(found, given, &residual, nullptr);
  residual = right - residual;
  has_converged = CrossedSolver(posed).solve(residual, tolerances, found);
  found.topRows(p) = unit.asDiagonal() * found.topRows(p);
  posed.sweep(found, {}, nullptr, &given);
  first.bottomLeftCorner(p + 1, count) -= given.topRows(p + 1);
  others = found.topRows(p + 1);
  for (Index f = 1; f < table.factors(); ++f) {
    const Index start = table.first_place(f), size = table.sizes[f];
    others.col(start + size) =
        product(others.middleCols(start, size), Vector(place_weights.segment(start, size) / total));
  }
  Indices all(table.factors());
  std::iota(all.begin(), all.end(), 0);
  rank = rank_bound(all);
  if (has_plain_null_space()) return;
  is_rank_exact = table.all_places() - (table.factors() - 1) <= kLevelsForExactRank;
  if (is_rank_exact) rank = count + LevelInverse(posed, false).rank();
}

// The null space is plain if the connected components explain all of it. That holds if the random
// null vector is constant on each component.
bool Absorbed::has_plain_null_space() const {
  for (Index f = 1; f < table.factors() && table.factors() > 2; ++f) {
    const Indices linked = table.components(0, f);
    const auto null = others.row(columns()).segment(table.first_place(f), table.sizes[f]);
    for (Index i = 0; i < table.sizes[f]; ++i) {
      if (!(std::abs(null[i] - null[linked[i]]) < kNullError)) return false;
    }
  }
  return true;
}

// Each connected component that a factor forms with an earlier factor lowers its rank by one.
Index Absorbed::rank_bound(const Indices& factors) const {
  Index bound = factors.empty();
  for (Index i = 0; i < length(factors); ++i) {
    Index most = 0;
    for (Index k = 0; k < i; ++k) {
      const Indices linked = table.components(factors[k], factors[i]);
      Index components = 0;
      for (Index level = 0; level < length(linked); ++level) components += linked[level] == level;
      most = std::max(most, components);
    }
    bound += table.sizes[factors[i]] - most;
  }
  return bound;
}

Profile Absorbed::profile() const {
  return {total_weight, first.col(table.sizes[0]).head(features),
          norms.head(features) / std::sqrt(total_weight)};
}

bool Absorbed::estimates_covariance() const {
  constexpr Index kMostExact = 10'000;  // levels outside the first factor, which take 800 MB
  return table.all_places() - (table.factors() - 1) > kMostExact;
}

const LevelCovariance& Absorbed::level_covariance() const {
  return covariance_.get([&]() -> std::shared_ptr<const LevelCovariance> {
    if (estimates_covariance()) return std::make_shared<LevelDraws>(equations());
    return std::make_shared<LevelInverse>(equations(), has_plain_null_space());
  });
}

bool Absorbed::is_determined(double of_null) const {
  return std::abs(of_null) < kNullError || !has_converged;
}

void Absorbed::subtract_fits(double* rows, Index count, Index width, const FactorCodes& codes,
                             Index start) const {
  subtract_levels(rows, count, width, codes[0] + start, table.sizes[0], first.data(), first.rows(),
                  columns());
  for (Index f = 1; f < table.factors(); ++f) {
    subtract_levels(rows, count, width, codes[f] + start, table.sizes[f],
                    &others(0, table.first_place(f)), others.rows(), 0);
  }
}

Data Absorbed::within(const Data& part, const FactorCodes& codes, Index start,
                      Buffer& storage) const {
  if (part.x.columns() != features || part.y.columns() != targets)
    refuse("the rows do not match the levels");
  const Index p = columns(), count = part.rows(), stride = round_up(p, kPerCacheLine);
  storage = Buffer(count * stride);
  const Rows joined = part.x.beside(part.y);
  const Index step = 1 + kFirstLevelBytes / (16 * stride);
  for (Index done = 0; done < count; done += step) {
    double* const rows = storage.data() + done * stride;
    joined.copy(done, std::min(step, count - done), rows, stride);
    subtract_fits(rows, std::min(step, count - done), p, codes, start + done);
  }
  Data left = part;
  left.x = padded_rows(storage.data(), count, features, p, "X");
  left.y = padded_rows(storage.data() + features, count, targets, p, "y");
  return left;
}

Moments Absorbed::within_moments(const Data& data, const FactorCodes& codes, bool precise) const {
  const Index step = within_rows(columns());
  Moments total = Moments::empty(features, targets, precise);
  const double flops = double(data.rows()) * square(double(columns() + 8));
  parallel_in_order(ceil_divide(data.rows(), step), flops, [&](Index i) {
    Buffer storage;
    const Data part = data.slice(i * step, std::min(step, data.rows() - i * step));
    return [&total, part_moments = accumulate(within(part, codes, i * step, storage), precise)] {
      total.merge(part_moments);
    };
  });
  // The mean of X̃ is zero only over all the rows, so the mean of these rows is added back into
  // their sums. The mean of X is stored in its place, to describe a typical row.
  const Matrix mean_row = std::sqrt(total.weight) * total.mean.origin.transpose();
  Matrix& second = total.second_moments;
  if (!precise) {
    second += gram(mean_row);
  } else {
    Matrix root = Matrix::Zero(columns(), columns());
    absorb_rows(root, mean_row);
    if (second.rows() > 0) absorb_rows(root, second);
    second = std::move(root);
  }
  const auto typical = first.col(table.sizes[0]);
  total.mean = {typical.head(columns()), Vector::Zero(columns())};
  return total;
}

bool Absorbed::wants_refining(const Moments& within) const {
  constexpr double kLeastShare = 1e3 * kLevelError;  // the error is of second order
  const System left(within, true);
  Vector left_norms(columns());
  left_norms << left.x_norms, left.y_norms;
  return table.factors() > 1 && (left_norms.array() < kLeastShare * norms.array()).any();
}

std::vector<GroupedMoments> Absorbed::within_levels(const Data& data,
                                                    const FactorCodes& codes) const {
  std::vector<GroupedMoments> levels;
  for (const Index size : table.sizes)
    levels.push_back(GroupedMoments::empty(features, targets, size, false, true));
  std::vector<Code> places(*std::max_element(table.sizes.begin(), table.sizes.end()));
  std::iota(places.begin(), places.end(), 0);
  const Index step = 16 * within_rows(columns()) + length(places);  // enough to repay a merge
  for (Index start = 0; start < data.rows(); start += step) {
    Buffer storage;
    const Data part = data.slice(start, std::min(step, data.rows() - start));
    const Data left = within(part, codes, start, storage);
    for (Index f = 0; f < table.factors(); ++f) {
      levels[f].merge(accumulate_groups(left, codes[f] + start, table.sizes[f], false, true),
                      places.data());
    }
  }
  return levels;
}

Absorbed Absorbed::refined(const std::vector<const GroupedMoments*>& levels) const {
  const Absorbed rest = of(table, levels);
  const Index p = columns();
  if (rest.columns() != p) refuse("the levels do not match the table");
  Absorbed sum = *this;
  sum.first.middleRows(p, p) += rest.first.topRows(p) + rest.first.middleRows(p, p);
  sum.others.topRows(p) += rest.others.topRows(p);
  sum.has_converged = has_converged && rest.has_converged;
  const Vector fit_norms =
      column_norms(Matrix(place_weights.cwiseSqrt().asDiagonal() * others.topRows(p).transpose()));
  sum.refined_errors_ = kLevelError * rest.norms + 8 * kEpsilon * (norms + fit_norms);
  return sum;
}

// Returns the norm of the error in each column of X̃.
Vector Absorbed::rounding() const {
  const Vector means = first.col(table.sizes[0]).head(features).cwiseAbs();
  const double share = table.factors() > 1 ? kLevelError : 2 * kEpsilon;
  const Vector errors = refined_errors_.size() > 0 ? refined_errors_ : Vector(share * norms);
  return errors.head(features) + 2 * kEpsilon * std::sqrt(total_weight) * means;
}

System Absorbed::system(const Moments& within) const {
  if (within.features != features || within.targets != targets)
    refuse("the moments do not match the levels");
  System posed(within, true);
  posed.uncounted = double(rank - 1);
  // The solver judges rank by the rounding error of a column's mean. So it is given an artificial
  // mean whose rounding error equals that of X̃.
  posed.x_mean = {rounding() / (kEpsilon * std::sqrt(posed.weight)), Vector::Zero(features)};
  return posed;
}

Indices Absorbed::absorbed_features(const Moments& within) const {
  const Vector excess = System(within, true).x_norms - rounding();
  Indices found;
  for (Index j = 0; j < features; ++j) {
    if (excess[j] <= 0) found.push_back(j);
  }
  return found;
}

std::vector<Vector> Absorbed::effects(const Posterior& posterior, Index target) const {
  const auto against_typical = [&](const MatrixView& levels) {
    const Matrix apart = levels.leftCols(levels.cols() - 1).colwise() - levels.rightCols<1>();
    return Vector(apart.row(features + target).transpose() -
                  transposed_product(apart.topRows(features), posterior.coef));
  };
  std::vector<Vector> all{against_typical(first.topRows(columns())) +
                          against_typical(first.bottomRows(columns() + 1))};
  for (Index f = 1; f < table.factors(); ++f)
    all.push_back(against_typical(others.middleCols(table.first_place(f), table.sizes[f] + 1)));
  return all;
}

double Absorbed::intercept(const Posterior& posterior, Index target) const {
  const auto typical = first.col(table.sizes[0]);
  Centre mean{typical.head(columns()), typical.segment(columns(), columns())};
  for (Index f = 1; f < table.factors(); ++f)
    mean.move(others.col(table.first_place(f + 1) - 1).head(columns()));
  const Index y = features + target;
  return intercept_through(mean, {mean.origin[y], mean.offset[y]}, posterior.coef);
}

// Writes the row's level of the first factor, and then its places in the other factors. Returns
// whether the data determines that combination of levels.
bool Absorbed::find_places(const FactorCodes& codes, Index row, Index* places) const {
  double null = 0;
  for (Index f = 0, start = 0; f < table.factors(); ++f) {
    places[f] = start + (codes[f][row] < 0 ? table.sizes[f] : codes[f][row]);
    null += f > 0 ? others(columns(), places[f]) : first(2 * columns(), places[f]);
    if (f > 0) start += table.sizes[f] + 1;
  }
  return is_determined(null);
}

Vector Absorbed::leverages(const FactorCodes& codes, Index start, Index count) const {
  const LevelCovariance* const crossed = table.factors() > 1 ? &level_covariance() : nullptr;
  Indices places(table.factors());
  Vector found(count);
  for (Index i = 0; i < count; ++i) {
    if (!find_places(codes, start + i, places.data())) {
      found[i] = kInfinity;
    } else if (crossed) {
      found[i] = crossed->of_row(table, places[0], &places[1]);
    } else {
      found[i] = 1 / (places[0] < table.sizes[0] ? first_weights[places[0]] : total_weight);
    }
  }
  return found;
}

void Absorbed::predict(const Rows& rows, const FactorCodes& codes,
                       const std::vector<const Posterior*>& posteriors, double* means, double* stds,
                       bool include_noise, bool as_leverage) const {
  if (rows.columns() != features || length(posteriors) != targets)
    refuse("X has ", rows.columns(), " features, but ", features, " are expected");
  if (stds && table.factors() > 1) level_covariance();
  const Index p = columns(), step = within_rows(p), stride = round_up(p, kPerCacheLine);
  constexpr double kUndetermined = std::numeric_limits<double>::quiet_NaN();
  const double flops = double(rows.rows()) * square(double(p + 8));
  parallel_for(ceil_divide(rows.rows(), step), flops, [&](Index task) {
    const Index start = task * step, count = std::min(step, rows.rows() - start);
    Buffer left(count * stride);  // the targets start at zero, and end as minus their fits
    rows.copy(start, count, left.data(), stride);
    if (!(left.head(count * stride).squaredNorm() <= square(kLargestValue)))
      check_rows(rows, start, count);
    subtract_fits(left.data(), count, p, codes, start);
    const Rows x = padded_rows(left.data(), count, features, p, "X");
    const Vector of_levels = stds ? leverages(codes, start, count) : Vector();
    for (Index t = 0; t < targets; ++t) {
      const Posterior& posterior = *posteriors[t];
      const Index at = start * targets + t;
      posterior.predict(x, {means + at, targets}, {stds ? stds + at : nullptr, targets},
                        include_noise);
      if (as_leverage) posterior.leverage(x, {stds + at, targets});
      if (posterior.dof > 0 && posterior.may_leave_span(x)) {
        Vector found(count);
        posterior.leverage(x, {found.data()});
        for (Index i = 0; i < count; ++i)
          if (found[i] == kInfinity) means[at + i * targets] = kUndetermined;
      }
      for (Index i = 0; i < count; ++i) {
        means[at + i * targets] -= left[i * stride + features + t];
        if (!stds) continue;
        double& entry = stds[at + i * targets];
        entry = as_leverage ? entry + of_levels[i]
                            : std::hypot(entry, std::sqrt(posterior.prior.noise * of_levels[i]));
      }
    }
    Indices places(table.factors());
    for (Index i = start; i < start + count && table.factors() > 1; ++i) {
      if (!find_places(codes, i, places.data()))
        std::fill_n(means + i * targets, targets, kUndetermined);
    }
  });
}

void Absorbed::validate() const {
  table.validate();
  require_intact(table.has_every_level(), "the table of the factors");
  const Index p = norms.size(), count = table.sizes[0];
  require_intact(features >= 0 && targets > 0 && features == p - targets &&
                     first.rows() == 2 * p + 1 && first.cols() == count + 1 &&
                     others.rows() == p + 1 && others.cols() == table.all_places() &&
                     first_weights.size() == count && place_weights.size() == others.cols(),
                 "the shape of the absorbed effects");
  require_intact(first.allFinite() && others.allFinite() && norms.allFinite() && rank > 0 &&
                     rank <= count + others.cols() && total_weight > 0 &&
                     (first_weights.array() > 0).all() && (place_weights.array() >= 0).all(),
                 "a value in the absorbed effects");
}

}  // namespace bayeslin
