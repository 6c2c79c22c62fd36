// Satterthwaite's degrees of freedom (Giesbrecht and Burns, 1985; Kuznetsova, Brockhoff and
// Christensen, "lmerTest package: tests in linear mixed effects models", 2017).
//
// The variance s² of an estimate depends on the learned variances, whose covariance is twice the
// inverse Hessian of the criterion. A scaled χ² as uncertain as s² has 2 / Var(ln s²) degrees of
// freedom. The fit keeps a root of that covariance: a few independent errors, each of one standard
// deviation. So Var(ln s²) is the sum of the squares of their effects on ln s².
//
// An error changes ln σ², and takes the prior covariance of each group's v from I to I + E. The
// posterior variance of any sum l of the effects then changes by Σ cᵀEc over the groups, where c is
// a group's Cov(v, l). The fit has those covariances, so no derivative is formed until it is
// needed.
//
// A variance that is zero counts as known, as it does in lmerTest. So does the strength of a
// learned penalty, as it does in a fit without groups.
#pragma once

#include "core/evidence/search.hpp"
#include "core/groups/design.hpp"

namespace bayeslin::hierarchical {

// A block's scales of zero are raised to this, if it has any other. That changes no sum, but keeps
// the covariances that say how the block would turn towards those directions.
inline constexpr double kRaisedScale = 1e-40;

struct VarianceErrors {
  // This has a column for each error: the change in ln σ², and then the entries of each factor's E.
  Matrix changes;
  // The stated priors' part of the precision of β, which grows with σ². It is empty without any.
  Matrix stated;

  // `noise_dof` is infinite if σ² is known. `is_exact` asks for the Hessian itself, which takes an
  // evaluation for each variance, in place of the average information that the search has left.
  static VarianceErrors of(const WhitenedDesign& design, const evidence::Criterion& criterion,
                           const evidence::Minimum& minimum, double noise_dof, bool is_exact);

  template <class Archive>
  void fields(Archive& field) {
    field("changes", changes);
    field("stated", stated);
  }
};

}  // namespace bayeslin::hierarchical
