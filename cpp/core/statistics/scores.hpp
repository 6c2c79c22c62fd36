// The sums of scores rᵢ[1, xᵢ] from which sandwich.hpp makes robust errors.
//
// The scores are whitened by the factor of the fit's precision, and are in units of σ. So their
// products are near a multiple of I, whatever the units of the data. The sums of two sets of rows
// add, except those for HAC, which need the rows in order.
#pragma once

#include "core/inference/absorbed.hpp"

namespace bayeslin {

enum class Robust { hc0, hc1, hc2, hc3, hac, clusters };

// A fit for each target, and the absorbed factors beside them, if any. Both are borrowed.
struct ScoredFits {
  std::vector<const Posterior*> fits;
  const Absorbed* absorbed;
};

// Takes a centred row to its whitened score. The first column, which is the intercept's, is zero.
Matrix score_basis(const Posterior& fit);

// Returns Σ weight z zᵀ over the rows, where z is [1, x] whitened as the scores are. The products
// are taken before they are whitened, so that a categorical's indicators are never spelt out.
Matrix whitened_products(const Posterior& fit, const Rows& rows, const Vector& weights);

// For HC0 to HC3, and for each target: the sum of each row's score times itself.
std::vector<Matrix> score_products(const ScoredFits& fits, Robust kind, const Data& data,
                                   const FactorCodes& levels);

// For each way to cluster the rows, a column for each cluster: its number of rows, and then the sum
// of its scores for each target in turn.
std::vector<Matrix> cluster_scores(const ScoredFits& fits, const Data& data,
                                   const FactorCodes& levels, const FactorCodes& clusters,
                                   const Indices& counts);

// Bartlett's weights (Newey and West, 1987) are what comes of squaring the sum of the scores over
// every window of lags + 1 rows, and that takes no longer for more lags.
class WindowProducts {
 public:
  explicit WindowProducts(ScoredFits fits) : fits_(std::move(fits)) {}

  void start(Index lags);                                 // before any rows are added
  void add(const Data& data, const FactorCodes& levels);  // the next rows
  std::vector<Matrix> finish();                           // for each target. Call it once

  // Rows that are not in order are held, and then added all at once. `order` lists held rows, and
  // `steps` how many periods each comes after the one before. Rows of one period are summed, each
  // times its frequency. If `has_copies`, a row is as many consecutive periods as its frequency.
  void hold(const Data& data, const FactorCodes& levels);
  void add_held(const Indices& order, const Indices& steps, bool has_copies);

 private:
  struct Window {
    Matrix recent, products;
    Vector sum;
    Index next = 0;
    bool is_sparse = false;

    // Each column of `scores` comes `frequencies` times.
    void pass(const MatrixView& scores, const Vector& frequencies);
  };

  void note_whitening(const Rows& rows);

  ScoredFits fits_;
  std::vector<Matrix> whiteners_;  // for each target, if the scores are sparse and not yet whitened
  std::vector<Window> windows_;
  std::vector<std::vector<double>> held_;  // for each target, the scores of each row in turn
  std::vector<double> held_frequencies_;
};

// The cluster of each level that occurs, as (levels, clusters), or nothing if a level is in two.
// Rows without weight do not count. `weights` may be empty.
using Nesting = std::pair<std::vector<Code>, std::vector<Code>>;
std::optional<Nesting> nesting_of(const Code* levels, const Code* clusters, Index rows,
                                  const Vector& weights);

}  // namespace bayeslin
