// Least squares with an effect for every level of some factors, and no indicators.
//
// The coefficients of X are those from regressing ỹ on X̃, where a tilde takes from a column its own
// fit on the levels (Frisch and Waugh, 1933; Lovell, 1963). One pass finds the means of the levels,
// from which solve/cross_table.hpp gives those fits. The next takes the moments of [X̃, ỹ], where
// any error in the fits is of second order.
#pragma once

#include "core/base/lazy.hpp"
#include "core/moments/grouped.hpp"
#include "core/moments/profile.hpp"
#include "core/posterior/posterior.hpp"
#include "core/solve/level_covariance.hpp"

namespace bayeslin {

// The fit of each column of [X, y] on the levels. Immutable once made.
struct Absorbed {
  Index features = 0, targets = 0;
  CrossTable table;
  Vector first_weights, place_weights;  // of the first factor's levels, and of the others'
  double total_weight = 0;

  // Each has a column for each level, and for the typical ones. Those of the first factor hold
  // origins and then offsets. Both end with a null vector of the indicators, drawn at random: a
  // combination of levels is determined just when its entries of that add up to zero.
  Matrix first, others;

  Vector norms;    // of the columns, about their means
  Index rank = 0;  // of the indicators
  bool has_converged = true, is_rank_exact = true;

  // `levels` has diagonal moments for each factor of the table, and none is weightless.
  static Absorbed of(CrossTable table, const std::vector<const GroupedMoments*>& levels);

  // With several factors, the fits are right only to a share of each column's norm. These say
  // whether that is too coarse for what they leave, take the levels' moments of what they leave,
  // and fit those in turn. A refined fit is right to rounding.
  bool wants_refining(const Moments& within) const;
  std::vector<GroupedMoments> within_levels(const Data& data, const FactorCodes& codes) const;
  Absorbed refined(const std::vector<const GroupedMoments*>& levels) const;

  Index columns() const { return features + targets; }
  Profile profile() const;  // of the features, before the levels are taken out

  // Returns an upper bound on the rank of these factors' indicators. It is exact for two factors.
  Index rank_bound(const Indices& factors) const;

  // Returns these rows less their fits on the levels. Their codes begin at `start`, and the result
  // points into `storage`.
  Data within(const Data& part, const FactorCodes& codes, Index start, Buffer& storage) const;
  Moments within_moments(const Data& data, const FactorCodes& codes, bool precise) const;

  // Returns the least-squares problem of X's coefficients, with the levels' effects integrated out.
  // A feature that is left with nothing but rounding is redundant in it.
  System system(const Moments& within) const;
  Indices absorbed_features(const Moments& within) const;

  // For one target, these return the effects of each factor, whose weighted mean is zero, and the
  // intercept that remains.
  std::vector<Vector> effects(const Posterior& posterior, Index target) const;
  double intercept(const Posterior& posterior, Index target) const;

  // Returns each row's leverage in a fit on the levels alone. It is infinite if the data does not
  // determine the row's levels.
  Vector leverages(const FactorCodes& codes, Index start, Index count) const;

  // Each column of `weights` has a total weight, and then what each level of each factor has of it.
  // The rest is on the factor's typical level. Returns for each the same sum of the features' fits
  // on the levels, and below it the variance of that sum of effects over σ², were w known.
  Matrix weighted_levels(const Matrix& weights) const;

  // Returns the fits of other columns, each of which is a weighted sum of these.
  Absorbed mapped(const Matrix& map, Index n_features) const;

  // The results have a column for each target, and `stds` may be null. If `as_leverage`, they are
  // leverages instead. A mean that the data does not determine is NaN.
  void predict(const Rows& rows, const FactorCodes& codes,
               const std::vector<const Posterior*>& posteriors, double* means, double* stds,
               bool include_noise, bool as_leverage) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("features", features);
    field("targets", targets);
    field("table", table);
    field("first_weights", first_weights);
    field("place_weights", place_weights);
    field("total_weight", total_weight);
    field("first", first);
    field("others", others);
    field("norms", norms);
    field("rank", rank);
    field("has_converged", has_converged);
    field("is_rank_exact", is_rank_exact);
  }

  // This is for several factors. It is computed on first use, so call it once before starting
  // threads that need it.
  const LevelCovariance& level_covariance() const;
  bool estimates_covariance() const;

  // Returns whether the rows determine a sum of effects, given the same sum of the null vector.
  bool is_determined(double of_null) const;

 private:
  LevelEquations equations() const {
    return {table, first_weights, place_weights, Vector::Zero(table.factors())};
  }
  void fit_others(const std::vector<const GroupedMoments*>& levels);
  bool has_plain_null_space() const;
  Vector rounding() const;
  void subtract_fits(double* rows, Index count, Index width, const FactorCodes& codes,
                     Index start) const;
  bool find_places(const FactorCodes& codes, Index row, Index* places) const;

  Vector refined_errors_;  // the norm of each column's error, or empty. Only fitting needs it
  Lazy<LevelCovariance> covariance_;
};

}  // namespace bayeslin
