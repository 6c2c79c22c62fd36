// Covariances of a fit that assume neither equal nor independent noise.
//
// Each is A⁻¹(M + P)A⁻¹, where P is the prior's penalty and M adds up products of the scores:
// - HC0 to HC3: each row's with itself, the residual perhaps raised for its leverage (MacKinnon and
//   White, 1985).
// - Clusters: each cluster's sum with itself. For two factors, those of each less those of their
//   intersection (Cameron, Gelbach and Miller, "Robust inference with multiway clustering", 2011).
// - HAC: each row's with its neighbours'.
// If the noise is as the model says, M is near XᵀX, and so this is the posterior's own covariance.
#pragma once

#include "core/statistics/influence.hpp"
#include "core/statistics/residuals.hpp"
#include "core/statistics/scores.hpp"

namespace bayeslin {

struct RobustFits {
  std::vector<Posterior> fits;  // with their sandwiches
  Indices clusters = {};        // how many have any weight, for each way to cluster
  bool was_indefinite = false;  // a two-way M had negative eigenvalues
};

// Returns the prior's penalty, whitened as the scores are. `basis` is their score_basis.
Matrix whitened_penalty(const Posterior& fit, const Matrix& basis);

// Returns the fit with the covariance root rootᵀ, in the coordinates of the scores.
Posterior with_whitened_root(Posterior fit, const Matrix& root);

// From score_products or WindowProducts, over all the rows.
RobustFits with_row_errors(const ScoredFits& fits, Robust kind,
                           const std::vector<Matrix>& products);

// From cluster_scores, for one factor, or for two and then their intersection. `crossing` lists the
// absorbed factors that are not nested in the clusters.
RobustFits with_cluster_errors(const ScoredFits& fits, const std::vector<MatrixView>& sums,
                               const Indices& crossing);

// Returns the fit with its covariance multiplied by Kish's design effect, n Σw² / (Σw)². That is
// the sandwich of sampling weights that depend on neither the features nor the noise, and it needs
// no residuals. A wide fit is returned as it is, because its covariance is mostly the prior's.
Posterior with_design_effect(Posterior fit, double effect);

// Returns the fit with a sandwich from a sample that holds `share` of its rows. `variances` are
// those that the rows' noise is expected to have, over σ² s².
//
// M + P is taken as I + Σ (v - 1) w wᵀ, for each row's influence w and variance v, so whatever the
// sample says nothing of keeps the posterior's own variance. v is the squared score, plus the
// expected variance times the row's leverage. On average that is HC3's, and it cannot collapse
// where a few rows determine a parameter.
Posterior with_sampled_errors(Posterior fit, const Influence& influence, const Residuals& residuals,
                              const Vector& variances, double share);

}  // namespace bayeslin
