// Covariances of a least-squares fit that assume neither equal nor independent noise.
//
// Each is A⁻¹MA⁻¹, where M adds up products of the scores rᵢ[1, xᵢ]:
// - HC0 to HC3: each row's with itself, the residual perhaps raised for its leverage (MacKinnon and
//   White, 1985).
// - Clusters: each cluster's sum with itself. For two factors, those of each less those of their
//   intersection (Cameron, Gelbach and Miller, "Robust inference with multiway clustering", 2011).
// - HAC: Bartlett's weights (Newey and West, 1987) are what comes of squaring the sum over every
//   window of lags + 1 rows, and that takes no longer for more lags.
// The scores are first whitened by A's factor, so M is near a multiple of I, whatever the units.
#pragma once

#include "core/inference/absorbed.hpp"

namespace bayeslin {

enum class Robust { hc0, hc1, hc2, hc3, hac, clusters };

// One pass over the rows of a fit, in their order.
class SandwichSums {
 public:
  // `absorbed` is borrowed, and may be null. `clusters` has the number of keys of one factor, or of
  // two and then of their intersection.
  SandwichSums(std::vector<Posterior> fits, const Absorbed* absorbed, Robust kind, Index lags,
               const Indices& clusters);

  void add(const Data& data, const FactorCodes& levels, const FactorCodes& clusters);

  // The clusters that have any weight.
  Indices cluster_counts() const;

  // The fits with their sandwiches. Call it once.
  std::vector<Posterior> finish();

  // Whether a two-way M had negative eigenvalues, which were set to zero.
  bool was_indefinite() const { return was_indefinite_; }

 private:
  // Sums over windows, of rows that come one by one.
  class Windows {
   public:
    Windows(Index size, Index length)
        : recent_(Matrix::Zero(size, length)), sum_(Vector::Zero(size)) {}
    // A row comes `frequencies` times. Returns sums whose products are those of the new windows.
    Matrix pass(const MatrixView& scores, const Vector& frequencies);
    Index length() const { return recent_.cols(); }

   private:
    Matrix recent_;
    Vector sum_;
    Index next_ = 0;
  };

  std::vector<Matrix> scores(const Data& part, const FactorCodes& levels, Index start) const;
  void add_to_clusters(const std::vector<Matrix>& scores, const Vector& frequencies,
                       const FactorCodes& levels, const FactorCodes& clusters, Index start);
  double parameters() const;
  Matrix meat(Index target);

  std::vector<Posterior> fits_;
  const Absorbed* absorbed_;
  Robust kind_;
  Matrix basis_;  // takes a centred row to its whitened score, but for the intercept's entry
  std::vector<Matrix> products_;
  std::vector<Windows> windows_;
  std::vector<Matrix> sums_;  // for each factor, a column for each cluster, target after target
  std::vector<std::vector<char>> is_used_;
  // For each absorbed factor and cluster factor: each level's cluster, or nothing if one has two.
  std::vector<std::vector<Code>> owners_;
  bool was_indefinite_ = false;
};

}  // namespace bayeslin
