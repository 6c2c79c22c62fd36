"""Estimators whose result is a posterior."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import Schema
from bayeslin._estimators.from_moments import _ScaledEstimator
from bayeslin._persist.state import require_intact
from bayeslin._results.contrasts import Contrast, Weights
from bayeslin._results.forecast import Forecast
from bayeslin._results.left_out import LeftOut, left_out
from bayeslin._results.posterior import Posterior

# The posterior, and what else the model keeps: by default, a prior precision that was stated.
Fit = tuple[Posterior, Any]


class _PosteriorEstimator(_ScaledEstimator[Fit]):
    """An estimator whose result is a posterior."""

    _has_p_values: ClassVar[bool] = False

    @property
    def _posterior(self) -> Posterior:
        return self._result[0]._under(self._forecast_rules)

    @property
    def coef_(self) -> Floats:
        """Of shape (d,), or (k, d) for k targets."""
        return self._posterior.coef

    @property
    def intercept_(self) -> Any:
        """Zero without an intercept."""
        return self._posterior.intercept

    @property
    def noise_variance_(self) -> Any:
        """σ². Infinite if there are too few rows to learn it."""
        return self._posterior.noise_variance

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Any:
        """Return the mean of each row, or (mean, std).

        Parameters
        ----------
        X, return_std, include_noise, noise_scale
            As in `Posterior.predict`.
        """
        return self._posterior._predict(
            X, return_std, include_noise, type(self).__name__, noise_scale
        )

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        """
        return self._posterior.predict_interval(X, level, include_noise, noise_scale=noise_scale)

    def forecast(
        self,
        X: ArrayLike,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Forecast:
        """Return each row's mean, std and interval.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        """
        return self._posterior._forecast(X, level, include_noise, type(self).__name__, noise_scale)

    def predict_noise(self, X: ArrayLike, *, noise_scale: ArrayLike | None = None) -> Floats:
        """Return the noise's standard deviation at each row.

        Parameters
        ----------
        X, noise_scale
            As in `Posterior.predict`.
        """
        return self._posterior.predict_noise(X, noise_scale=noise_scale)

    def contrast(self, weights: Weights, level: float = 0.9) -> Contrast:
        """Return a weighted sum of the parameters, with its interval.

        Parameters
        ----------
        weights, level
            As in `Posterior.contrast`.
        """
        return self._posterior.contrast(weights, level)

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
        return left_out(
            self._posterior, X, y, sample_weight, noise_scale, level, type(self).__name__
        )

    def _result_state(self, result: Fit) -> object:
        return {"posterior": result[0], "stated_prior": result[1]}

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        posterior, stated = state["posterior"], state["stated_prior"]
        is_intact = isinstance(posterior, Posterior) and isinstance(stated, np.ndarray | None)
        require_intact(is_intact and posterior._schema.n_targets == schema.n_targets, "the fit")
        require_intact(posterior._schema.features.names == schema.features.names, "the fit")
        require_intact(posterior._schema.features.n_columns == schema.features.n_columns, "the fit")
        return posterior, stated
