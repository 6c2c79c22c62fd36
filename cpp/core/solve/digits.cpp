#include "core/solve/digits.hpp"

#include "core/base/errors.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/rank.hpp"
#include "core/solve/solve.hpp"

namespace bayeslin {
namespace {

// The powers of a feature whose mean is this many deviations from zero are nearly dependent, even
// if the first rows have so few of its values that they are exactly so.
constexpr double kFarFromZero = 100;

// The columns that have varied, among some features and the targets, scaled to unit norm.
struct VariedColumns {
  VariedColumns(const Moments& moments, Indices chosen) {
    for (const Index j : chosen) {
      if (j < 0 || j >= moments.features) refuse("there is no feature ", j);
    }
    for (Index t = 0; t < moments.targets; ++t) chosen.push_back(moments.features + t);
    const Matrix& second = moments.second_moments;
    const Vector all_norms =
        moments.precise ? column_norms(second) : Vector(second.diagonal().cwiseSqrt());
    const Vector all_sizes = std::sqrt(moments.weight) * moments.mean.origin.cwiseAbs();
    for (const Index j : chosen) {
      if (all_norms[j] > std::max(kEpsilon * all_sizes[j], kSmallestSquarable)) places.push_back(j);
    }
    constants = length(chosen) - length(places);
    norms = all_norms(places);
    distances = all_sizes(places).cwiseQuotient(norms);
  }

  Matrix scaled(const Moments& moments) const {
    const Vector inverse = norms.cwiseInverse();
    const Matrix& second = moments.second_moments;
    if (moments.precise)
      return second(Eigen::seqN(0, second.rows()), places) * inverse.asDiagonal();
    return inverse.asDiagonal() * second(places, places) * inverse.asDiagonal();
  }

  Indices places;
  Index constants = 0;
  Vector norms, distances;  // the second is each mean, in deviations
};

bool is_well_conditioned(const Matrix& root) {
  return root.cols() == 0 || kEpsilon * square(inverse_norm(root, Vector::Ones(root.cols()))) <
                                 Accuracy::kWorthSecondPass;
}

bool has_kept_digits(Matrix products) {
  return products.size() == 0 || (cholesky(products) && is_well_conditioned(products));
}

RankReveal reveal_columns(const Moments& moments, const VariedColumns& varied) {
  const Matrix scaled = varied.scaled(moments), no_targets(scaled.rows(), 0);
  const Vector rounding = kEpsilon * varied.distances;
  return moments.precise ? reveal_by_reflections(scaled, no_targets, rounding)
                         : reveal_by_cholesky(scaled, no_targets, rounding);
}

}  // namespace

Need moments_needed(const Moments& moments, const Indices& features) {
  const VariedColumns varied(moments, features);
  const bool has_few_rows = moments.rows < rows_to_judge(length(features) + moments.targets);
  if (has_few_rows && (varied.constants > 0 || moments.rows <= length(varied.places)))
    return Need::precise;
  if (varied.places.empty()) return Need::plain;
  if (has_kept_digits(moments.precise ? gram(varied.scaled(moments)) : varied.scaled(moments)))
    return Need::plain;
  if (has_few_rows) return Need::precise;
  if (!moments.precise) return Need::unknown;

  const RankReveal found = reveal_columns(moments, varied);
  if (!is_well_conditioned(found.root)) return Need::precise;
  for (Index i = 0; i < length(found.dropped); ++i) {
    // A target that takes part in a dependence is fitted exactly.
    Indices tied{found.dropped[i]};
    for (Index k = 0; k < length(found.kept); ++k) {
      if (std::abs(found.dependence(k, i)) > kCholeskyNoise) tied.push_back(found.kept[k]);
    }
    for (const Index j : tied) {
      if (varied.places[j] >= moments.features || varied.distances[j] > kFarFromZero)
        return Need::precise;
    }
  }
  return Need::plain;
}

Index count_constants(const Moments& plain) {
  return (plain.second_moments.diagonal().array() == 0).count();
}

std::optional<Moments> as_precise(const Moments& plain, const Indices& features) {
  if (plain.precise) return plain;
  if (!has_kept_digits(VariedColumns(plain, features).scaled(plain))) return std::nullopt;
  const Vector norms = plain.second_moments.diagonal().cwiseSqrt();
  if ((norms.array() > 0 && norms.array() < kSmallestSquarable).any()) return std::nullopt;
  const Index size = plain.columns();
  const Vector inverse = (norms.array() > 0).select(norms.cwiseInverse(), 0);
  const RankReveal found =
      reveal_by_cholesky(inverse.asDiagonal() * plain.second_moments * inverse.asDiagonal(),
                         Matrix(size, 0), Vector::Zero(size));
  Matrix rows = Matrix::Zero(length(found.kept), size);
  for (Index k = 0; k < length(found.kept); ++k) rows.col(found.kept[k]) = found.root.col(k);
  for (Index i = 0; i < length(found.dropped); ++i) {
    if (found.dropped[i] >= plain.features && norms[found.dropped[i]] > 0) return std::nullopt;
    rows.col(found.dropped[i]) = found.root * found.dependence.col(i);
  }
  Moments factored = plain;
  factored.precise = true;
  factored.known_products = std::make_shared<Moments::KnownProducts>();
  factored.second_moments.setZero();
  if (rows.rows() > 0) absorb_rows(factored.second_moments, Matrix(rows * norms.asDiagonal()));
  return factored;
}

}  // namespace bayeslin
