// A fitted hierarchical model: y = b + Xw + Σ Zu + ε, where each group's u ~ N(0, Ψ).
//
// Ψ, σ² and any penalties are those of greatest evidence. Given them, the posterior of all the
// effects is exactly Gaussian, and predictions use all of it. summary.hpp, reduced.hpp, design.hpp
// and learn.hpp are the steps, in that order.
#pragma once

#include "core/base/lazy.hpp"
#include "core/groups/solver.hpp"
#include "core/groups/variance_errors.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin::hierarchical {

// A group's effects are u = root · v, where v has the prior N(0, σ²I).
struct FittedFactor {
  Index groups = 0, first = 0;  // its first entry of v
  Indices varying;
  Matrix root;
  // This is like `root`, with the value at the centre in place of the intercept.
  Matrix centred_root;

  Index size() const { return 1 + length(varying); }

  template <class Archive>
  void fields(Archive& field) {
    field("groups", groups);
    field("first", first);
    field("varying", varying);
    field("root", root);
    field("centred_root", centred_root);
  }
};

// How the covariance of β, over σ², changes under each of the errors of the variances.
struct CovarianceRates {
  std::vector<Matrix> changes;
  Matrix precision;  // the inverse of that covariance
};

inline constexpr double kRoundingOfConstant = 16 * kEpsilon;  // of a constant feature's value

class EffectCovariance;

struct Fit {
  bool has_intercept = true;
  double weight = 0, noise = 1, criterion = 0;  // `weight` counts the rows, whatever their scales
  bool is_scaled = false;                       // the rows had noise scales
  double dof = 0;    // of σ²: the rows less the coefficients that they decide. Infinite if stated
  double spent = 0;  // the effective number of all the parameters, the groups' effects included
  Vector centre, spread;  // of the features
  double y_centre = 0, y_spread = 0;
  double level = 0;  // of the fixed part, at the centre
  Vector coef;       // zero for a redundant feature
  Redundancy redundancy;
  std::vector<FittedFactor> factors;
  Vector effects;  // the mean of v. Under Laplace's method it is the mode
  Vector skews;    // how far that mode is above the mean, while a family's fit goes on

  // [level, coef] is fixed_map · β. The covariance of v and β, over σ², is as in Estimates.
  Matrix fixed_map;
  Arrow covariance;
  Vector multipliers;
  // If this is set, `covariance` has nothing among the effects but each factor's mean variance.
  std::shared_ptr<const Crossing> crossing;
  Vector ridges;

  VarianceErrors variance_errors;
  // A fit from a file of format 1 or 2 has no such errors. It has the degrees of freedom of the
  // intercept and of each coefficient instead, from counting groups. In any other fit this is
  // empty.
  Vector counted_dofs;

  // Each feature's prior precision times σ², and its prior mean. Empty if every prior is flat.
  Vector penalties, prior_mean;
  Indices constant;  // as in Posterior

  // The estimated numerical error of the fit.
  Accuracy accuracy;
  double remaining = 0;
  double rounding = 0;  // about the most that rounding moves the criterion, with several factors
  Index evaluations = 0, undetermined = -1;

  static Fit of(Reduced reduced, std::vector<Factor> factors, const Options& options,
                const Priors& priors, Index most_steps);

  // Adjusts the last fit of a family's working rows. That fit was given its noise, which the family
  // may have learned, and its rows had working weights, though the data may have had no noise
  // scales.
  Fit of_family(bool learns_noise, bool had_scales, double evidence_change) const;

  Index features() const { return coef.size(); }

  // Returns the posterior of b and w alone, with the groups' effects integrated out.
  Posterior population_posterior() const;

  // Returns the mean and the deviation of each group's u, as columns.
  Matrix group_effects(Index factor) const;
  Matrix group_deviations(Index factor) const;

  // Returns Satterthwaite's degrees of freedom of cᵀ[b, w], for each row c of `combinations`.
  Vector contrast_dofs(const MatrixView& combinations) const;

  // These are computed on first use.
  const CovarianceRates& covariance_rates() const;
  const EffectCovariance& effect_covariance() const;

  Matrix links(Index first, Index count) const;  // Cov(β, v), with a column for each effect

  // codes[f][i] is row i's group in factor f, or negative for one that is new. `stds` and
  // `row_dofs` may be null together. The degrees of freedom of a mean are Satterthwaite's. Those of
  // a new observation combine the noise's with those of any new group's variance.
  void predict(const Rows& rows, const std::vector<const Code*>& codes, double* means, double* stds,
               double* row_dofs, bool include_noise) const;

  // Returns four columns for the rows: the mean, the variance of their known groups' effects if β
  // were known, the sum of those groups' skews, and the variance of their new groups' effects.
  Matrix conditional(const Rows& rows, const std::vector<const Code*>& codes) const;

  // Returns the fit with a lone intercept's effects moved by these amounts.
  Fit with_moved_effects(const Vector& moves) const;

  // Returns the posterior of the regression line for rows in these groups, one for each factor,
  // with σ² taken as known.
  Posterior line(const Indices& groups) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("has_intercept", has_intercept);
    field("weight", weight);
    field("noise", noise);
    field("criterion", criterion);
    field("centre", centre);
    field("spread", spread);
    field("y_centre", y_centre, 0.0);
    field("y_spread", y_spread, 0.0);
    field("level", level);
    field("coef", coef);
    field("redundancy", redundancy);
    field("effects", effects);
    field("fixed_map", fixed_map);
    field("covariance", covariance);
    field("multipliers", multipliers);
    field("ridges", ridges, Vector());
    if (ridges.size() > 0) field("crossing", crossing);
    field("dofs", counted_dofs);
    field("variance_errors", variance_errors, VarianceErrors());
    field("penalties", penalties, Vector());
    field("prior_mean", prior_mean, Vector(Vector::Zero(penalties.size())));
    field("constant", constant, Indices());
    field("is_scaled", is_scaled, false);
    field("dof", dof, weight - double(fixed_map.cols()));
    field("accuracy", accuracy);
    field("remaining", remaining);
    field("blur", rounding);
    field("evaluations", evaluations);
    field("undetermined", undetermined);
    Index count = length(factors);
    field("factors", count);
    require_intact(count > 0 && count <= effects.size(), "the number of factors");
    if constexpr (Archive::kLoads) factors.resize(count);
    for (Index f = 0; f < count; ++f) field(("factor" + as_text(f)).c_str(), factors[f]);
  }

 private:
  void widen_undetermined(const Rows& rows, double* stds) const;
  Posterior posterior_from(const Matrix& root, const Vector& mean, bool has_level) const;
  Posterior unpenalised_line(const Indices& groups) const;

  Lazy<CovarianceRates> rates_;
  Lazy<EffectCovariance> effect_covariance_;
};

}  // namespace bayeslin::hierarchical
