// Two-stage least squares, from the moments of the regressors, the instruments and y together.
//
// Z holds the instruments and the regressors that are their own instruments. The first stage fits
// the others on Z, which gives X̂ = ZΠ. The coefficients are those of y on X̂, and the noise is that
// of e = y - Xw. Their error is (X̂ᵀX̂)⁻¹Πᵀ Zᵀe, so any robust covariance of e's fit on Z gives
// theirs. All of these columns are weighted sums of the given ones, so no stage needs the rows.
#pragma once

#include "core/inference/absorbed.hpp"

namespace bayeslin {

// A fit of some weighted sums of the given columns.
struct MappedFit {
  std::vector<Posterior> posteriors;
  std::optional<Absorbed> absorbed;
};

class TwoStages {
 public:
  // The indices are rising, and name features of the moments. `exogenous` are those of Z. With
  // `absorbed`, the moments are those within its levels.
  TwoStages(Moments moments, std::optional<Absorbed> absorbed, bool has_intercept,
            Indices regressors, Indices exogenous);

  // These describe the model itself, which has the regressors alone.
  const Posterior& posterior() const { return posterior_; }
  Moments moments() const;
  std::optional<Absorbed> absorbed() const;

  // Returns e, as weights on the given features and y.
  Vector residual() const;

  // Fits on Z each column of `targets`, which are weights likewise. With `first_is_residual`, the
  // first is e, and its posterior has e itself for its residuals.
  MappedFit on_instruments(const Matrix& targets, bool first_is_residual) const;

  // Returns the posterior with the robust errors that such a fit of e was given.
  Posterior with_errors_of(const Posterior& of_residual) const;

 private:
  Matrix picks(const Indices& features, const Matrix& targets) const;
  Matrix model_map() const;
  MappedFit fit(const Matrix& map, Index features) const;

  Moments moments_;
  std::optional<Absorbed> absorbed_;
  bool has_intercept_;
  Indices regressors_, exogenous_;
  Matrix first_stage_;  // Π, with a column for each regressor
  Posterior posterior_;
};

}  // namespace bayeslin
