// The subsets of a model's terms under Zellner's g-prior, and averages over them.
//
// A term is a run of columns that enter together. Given a subset whose columns have rank k, the
// prior is w ~ N(0, gσ²(XᵀX)⁻¹), flat for the intercept, and 1 / σ² for the noise. With N free
// rows, and c = g / (1 + g), the evidence is proportional to
//     (1 + g)^(-k/2) S^(-N/2),   S = yᵀy - c (yᵀy - RSS),
// and w is Student-t with N degrees of freedom, centre c ŵ and squared scale c (S / N) (XᵀX)⁻¹
// (Liang, Paulo, Molina, Clyde and Berger, "Mixtures of g priors for Bayesian variable selection",
// 2008). A column that is redundant in a subset adds no rank there, and has no coefficient.
//
// An interaction may be in a subset only beside its parents, which are the terms that it is made
// of. Given those, it is as likely to be in as any other term (Chipman, "Bayesian variable
// selection with related predictors", 1996). No subset's span then depends on which level is the
// baseline.
//
// Here all columns have unit norm, and so has y.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "core/solve/sweep.hpp"

namespace bayeslin {

struct SubsetSpace {
  Indices starts;   // the first column of each term, and then the number of columns
  Index full_rank;  // of all the columns together
  double free, g, log_odds;
  std::vector<std::pair<Index, Indices>> interactions;  // each one's term, and its parents
  double log_out = -std::log1p(std::exp(log_odds));     // ln of the chance that a term is out
  double log_one_plus_g = std::log1p(g);

  Index terms() const { return length(starts) - 1; }
  double shrinkage() const { return g / (1 + g); }
  double spread(double rss) const { return rss + (1 - rss) / (1 + g); }   // S
  bool allows(Index rank) const { return double(rank) < free - kNoDof; }  // some noise is left

  // Returns the log of the posterior probability, up to a constant.
  double log_weight(Index terms_in, Index rank, double rss) const {
    if (!allows(rank)) return -kInfinity;
    return double(terms_in) * log_odds -
           0.5 * (double(rank) * log_one_plus_g + free * std::log(spread(rss)));
  }

  // Returns what the interactions add to that, for the subset that has(term) describes.
  template <class Has>
  double log_heredity(Has has) const {
    double sum = 0;
    for (const auto& [term, parents] : interactions) {
      if (std::all_of(parents.begin(), parents.end(), has)) {
        sum += log_out;
      } else if (has(term)) {
        return -kInfinity;
      }
    }
    return sum;
  }

  // Returns the factor that converts a Student-t's variance to its squared scale.
  double to_scale() const { return (free - 2) / free; }
};

// Lower triangles are packed row by row, so that a smaller one is the start of a larger.
constexpr Index packed(Index row) { return packed_at(0, row); }

// The moments of a mixture of subsets' posteriors. `noise` and `covariance` are those of the
// Student-t on N degrees of freedom that has the mixture's variance.
struct SubsetMixture {
  double log_weight = -kInfinity, noise = 0;
  Vector inclusion, mean, covariance;

  SubsetMixture(Index terms, Index columns)
      : inclusion(Vector::Zero(terms)),
        mean(Vector::Zero(columns)),
        covariance(Vector::Zero(packed(columns))) {}

  // Merges in `other`, over the terms and columns that `other` has. It overwrites `other`.
  void absorb(SubsetMixture& other, double to_scale);
};

using Subset = std::string;  // a 0 or a 1 for each term

struct SubsetAverage {
  static constexpr Index kMostListed = 1000;

  SubsetMixture mixture;
  std::vector<std::pair<double, Subset>> best;  // ln of the probability, the largest first
  double sampling_error = 0;                    // the largest standard error of an inclusion
};

// `triangle` is packed, and its rows have the cross-products of [y, X]. A column is redundant if no
// more than `tolerance` is left of it. There may be 62 terms, and the widest should come last.
SubsetAverage enumerate_subsets(const SubsetSpace& space, const Vector& triangle, double tolerance);
double enumeration_flops(const SubsetSpace& space);

// If `sweeps` is not given, sampling goes on until the inclusion probabilities are known to about
// 0.003, or its budget ends.
SubsetAverage sample_subsets(const SubsetSpace& space, const UnitColumns& columns, Index target,
                             Index sweeps, std::uint64_t seed);

}  // namespace bayeslin
