// The one criterion from which every variance is learned: minus twice the log evidence.
//
// The model is y = Xβ + Zu + ε. The group effects u have the covariance σ²Γ, and β has the penalty
// rows of terms/penalties.hpp, with strengths P. With V = I + ZΓZᵀ and A = XᵀV⁻¹X + P, integrating
// u and β out leaves
//
//   ln |V| + ln |A| - Σ ln P + ν ln 2πσ² + Q / σ²,
//
// where Q is the least penalised sum of squares, and ν is the rows less the flat parameters. That
// is REML. Plain maximum likelihood lacks ln |A|, and has ν = n.
//
// The search is over variances, all relative to σ²: a block of Γ for each group term, and one over
// the strength for each penalty. A learned σ² is Q / ν, unless there is a stated prior. That is a
// penalty of strength σ², so 1 / σ² is then one more variance to search.
//
// A variance's gradient is what the data should make of its effects, less what they do make:
// Σ ZᵀWZ - Σ aaᵀ/σ², where a = ZᵀV⁻¹(y - Xβ), and W is V⁻¹ less its part along X. For a penalty,
// let M = P^½ A⁻¹ P^½ and v = P^½ (β - its prior mean) over its rows. The two parts are then in
// proportion to tr(I - M), which counts the coefficients that the data decides, and to ‖v‖² / σ²
// (MacKay, "Bayesian interpolation", 1992; Wood, "Fast stable restricted maximum likelihood and
// marginal likelihood estimation of semiparametric generalized linear models", 2011).
#pragma once

#include <functional>

#include "core/terms/penalties.hpp"

namespace bayeslin::evidence {

// A covariance of `size` effects that the search learns.
struct Variance {
  Index size = 1;
  double count = 1;  // the draws from it: the groups of a factor, or the rows of a penalty
  double least = 0, most = kInfinity;  // the limits of a penalty's scale

  bool is_penalty() const { return least > 0; }
};

// A variance's value is ΛΛᵀ, with Λ = basis diag(scales). A group term's scale may be zero.
struct Shape {
  Matrix basis;
  Vector scales;

  static Shape of(double scale) { return {Matrix::Ones(1, 1), Vector::Constant(1, scale)}; }
  Matrix root() const { return basis * scales.asDiagonal(); }
};
using Shapes = std::vector<Shape>;

// An entry, with row ≥ column, of a variance in the coordinates of its basis.
struct Entry {
  Index term, row, column;
};

// What a solver finds at given variances. y is in the solver's own unit. Below, w = Z (∂Γ/∂entry) a
// for each entry of a group term.
struct Solved {
  double log_det = kInfinity;    // ln |V| + ln |A|, or infinity if the system could not be solved
  double residual = 0, dof = 0;  // Q and ν
  double residual_error = 0, rounding = 0;  // the absolute errors of Q and of log_det

  Matrix held;   // M
  Vector pulls;  // v

  std::vector<Matrix> expected, observed;  // Σ ZᵀWZ and Σ aaᵀ, for each group term
  Matrix information;                      // wᵀWw
  Matrix links;                            // P^½ A⁻¹XᵀV⁻¹w
};

// Dense, by one factor or by several, as the structure of the terms says. It is given the shapes of
// the group terms and the strengths of the penalty rows.
using Solve = std::function<Solved(const Shapes&, const Vector&)>;

// The derivatives are in the coordinates of each basis.
struct Evaluation {
  double value = kInfinity, rounding = 0;
  double noise = 0;     // σ², in the solver's unit
  double spare = 0;     // the rows less the effective number of coefficients in β
  double residual = 0;  // Q
  double misfit = 0;    // Q without the penalties on β
  std::vector<Matrix> expected, observed;

  // Over the entries: the mean of the Hessian and its expectation, in which the costly traces
  // cancel. It is known as the average information. Among the penalties the traces are cheap, and
  // adding `excess` gives the Hessian itself.
  Matrix information, excess;

  Matrix gradient(Index term) const { return expected[term] - observed[term]; }
};

// How a criterion treats σ².
struct NoiseVariance {
  double value = 1;  // in the data's units: as it was stated, or where a search starts
  bool is_learned = true;
  double unit = 1;  // the solver divides y by this
};

class Criterion {
 public:
  // `penalties` is borrowed. `flops` is the rough cost of one solve.
  Criterion(std::vector<Variance> groups, const Penalties& penalties, NoiseVariance noise,
            double rows, Solve solve, double flops);

  // Those of the group terms, then of the learned penalties, and then 1 / σ² if that is searched.
  const std::vector<Variance>& variances() const { return variances_; }
  const std::vector<Entry>& entries() const { return entries_; }
  bool searches_noise() const { return searches_noise_; }
  bool has_groups() const { return groups_ > 0; }
  double rows() const { return rows_; }
  double flops() const { return flops_; }

  // The variance of the shared penalty, or -1 if there is none.
  Index shared_variance() const {
    return penalties_.shared.start > 0 ? groups_ + penalties_.learned.cols() - 1 : -1;
  }
  const Penalties::Shared& shared() const { return penalties_.shared; }

  // Takes a penalty out of the search, at this scale.
  void hold(Index variance, double scale) {
    variances_[variance].least = variances_[variance].most = scale;
  }

  // These shapes of the group terms, followed by each penalty at its start.
  Shapes start(Shapes groups = {}) const;

  Vector strengths(const Shapes& shapes) const;
  double stated_noise(const Shapes& shapes) const;  // the σ² that stated priors are weighed at
  Evaluation evaluate(const Shapes& shapes) const;

  // The value, its rounding and the noise alone, from log_det, Q and ν at these shapes.
  Evaluation judge(const Shapes& shapes, const Solved& solved) const;

 private:
  Matrix strength_parts(const Shapes& shapes) const;
  void add_penalties(const Shapes& shapes, const Solved& solved, Evaluation& found) const;

  std::vector<Variance> variances_;
  std::vector<Entry> entries_;
  Index groups_;
  const Penalties& penalties_;
  NoiseVariance noise_;
  bool searches_noise_;
  double rows_, flops_;
  Solve solve_;
};

}  // namespace bayeslin::evidence
