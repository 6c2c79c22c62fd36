// Entries of H⁻¹, which is the covariance of the levels' effects over σ². crossed.hpp defines H.
//
// The first factor's levels are numbered first, then its typical level, and then the places. If H
// is singular, these are entries of a generalised inverse, so only a sum of effects that the rows
// determine has a meaningful variance.
#pragma once

#include "core/solve/level_traces.hpp"

namespace bayeslin {

class LevelCovariance {
 public:
  virtual ~LevelCovariance() = default;

  virtual double entry(const CrossTable& table, Index i, Index j) const = 0;
  virtual double error() const { return 0; }  // the relative error of a row's variance

  // Returns the variance of the sum of a first level's effect and those of one place in each other
  // factor.
  double of_row(const CrossTable& table, Index level, const Index* places) const {
    double sum = entry(table, level, level);
    for (Index f = 0, first = table.sizes[0] + 1; f + 1 < table.factors(); ++f) {
      const Index i = first + places[f];
      sum += entry(table, i, i) + 2 * entry(table, level, i);
      for (Index g = 0; g < f; ++g) sum += 2 * entry(table, first + places[g], i);
    }
    return std::max(sum, 0.0);
  }
};

// The exact entries, from a dense inverse of S. A first level's effect is minus cᵀ the others,
// where c is their share of its rows, plus an independent error.
class LevelInverse : public LevelCovariance {
 public:
  // `is_plain` says that S is null only on the components that each factor forms with the first.
  LevelInverse(const LevelEquations& equations, bool is_plain);

  double entry(const CrossTable& table, Index i, Index j) const override;
  Index rank() const { return rank_; }  // of S
  const Matrix& of_places() const { return inverse_; }
  const LevelTraces& traces() const { return traces_; }  // if every ridge is positive

 private:
  void add_typical_levels(const LevelEquations& equations);
  template <class Value>
  double share_of(const CrossTable& table, Index level, Value value_at) const;

  Index rank_ = 0;
  Matrix inverse_;
  Vector pivots_;    // each first level's weight and ridge
  Indices typical_;  // the place of each typical level
  LevelTraces traces_;
};

// Estimated entries, from draws x of the effects. Write H = D - N with D diagonal. Then
//
//   H⁻¹ = D⁻¹ + D⁻¹ND⁻¹ + Cov(D⁻¹Nx),
//
// and only the last term is estimated. It is the variance of an average over a level's neighbours,
// which is small unless few rows link the levels. More draws are taken the larger it is.
class LevelDraws : public LevelCovariance {
 public:
  explicit LevelDraws(const LevelEquations& equations);

  double entry(const CrossTable& table, Index i, Index j) const override;
  double error() const override { return error_; }

 private:
  void count_pairs(const CrossTable& table);
  void draw(const LevelEquations& equations, CrossedSolver& solver);
  double drawn_share(const CrossTable& table, bool has_ridges) const;
  double drawn_entry(Index i, Index j) const;

  Vector pivots_;  // D. A typical level has all the weight
  Indices factor_of_;
  std::vector<bool> is_typical_;
  // The weight that each level shares with those of later factors, sorted by the latter.
  Indices pair_starts_;
  std::vector<std::pair<std::int32_t, float>> pairs_;
  std::vector<Eigen::MatrixXf> draws_;  // in batches, times √D, with a column for each level
  double error_ = 0;
};

}  // namespace bayeslin
