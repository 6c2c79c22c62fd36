"""What users read from an estimator whose coefficients have a distribution."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats
from bayeslin._estimators.protocol import _LinearEstimator
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.factors import factor_name
from bayeslin._results.left_out import LeftOut, left_out
from bayeslin._results.questions import Infers


class _PosteriorEstimator(_LinearEstimator, Infers):
    """An estimator whose coefficients have a covariance."""

    _has_stds = True

    @property
    def stderr_(self) -> Floats:
        """Standard errors or posterior deviations, shaped like ``coef_``.

        One is infinite if neither the data nor the prior determines its coefficient. If every
        level of a categorical has a coefficient, their errors hold the prior's uncertainty about
        their sum. ``summary()`` and ``contrast`` give the errors of their differences.
        """
        fit = self._result.spelt_out()
        return fit.each_given_noise(lambda part: part.deviations()[part.has_intercept :])

    @property
    def noise_variance_(self) -> Any:
        """σ². Infinite if there are too few rows to learn it."""
        return self._result.each_given_noise(lambda part: part.noise_variance)

    @property
    def noise_dof_(self) -> Any:
        """The noise's degrees of freedom: 1 to 1,000 under "student", and otherwise infinite."""
        fit = self._result
        return fit.by_target(fit.noise.dofs(fit.schema.n_targets))

    @property
    def edf_(self) -> dict[str, Any]:
        """The effective degrees of freedom of each spline of a formula: 1 for a straight line."""
        fit = self._result
        edfs = fit.edf()
        return {name: fit.by_target([edf[name] for edf in edfs]) for name in edfs[0]}

    @property
    def absorbed_keys_(self) -> dict[str, NDArray[Any]]:
        """The sorted keys of each absorbed factor. A lone array is the factor ``"group"``."""
        if not isinstance(estimate := self._result.estimate, AbsorbedEstimate):
            return {}
        return {factor_name(name): keys.array() for name, keys in estimate.factors.items()}

    @property
    def absorbed_effects_(self) -> dict[str, Floats]:
        """Each level's effect, by factor. Over the rows, a factor's effects have a mean of zero.

        Without an intercept, those of the largest factor hold it.
        """
        fit = self._result
        if not isinstance(fit.estimate, AbsorbedEstimate):
            return {}
        return {name: fit.by_target(effects) for name, effects in fit.estimate.effects().items()}

    def leave_one_out(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        level: float = 0.9,
        noise_scale: ArrayLike | None = None,
    ) -> LeftOut:
        """Forecast each row of the fit from all the others, exactly and without fitting again.

        A learned prior stays as it is, and so does the noise unless the prior is flat. One unit of
        a row's weight is left out, or all of a weight below 1. Varying noise stays as it is too.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            The rows that the model was fitted on. Others are refused. With a formula, ``y`` is by
            default worked out from X.
        level : float
            The probability of each interval.

        Examples
        --------
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 1.0, 2.0, 4.0]
        >>> bl.LeastSquares().fit(X, y).leave_one_out(X, y).mean.round(2)
        array([-0.67,  1.14,  2.57,  3.  ])
        """
        return left_out(self._fit, X, y, sample_weight, noise_scale, level, self._name)
