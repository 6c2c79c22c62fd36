"""How fast the coefficients wander, learned from a history."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import unnamed
from bayeslin._models.online.rows import read_labelled_rows
from bayeslin._models.online.settings import AUTO, Settings
from bayeslin._models.online.state import StreamState

_FEWEST_SPARE_ROWS = 2  # one for the noise, and one for the drift


@dataclass(frozen=True, eq=False)
class DriftFit:
    """What `fit_drift` found, under the names that `OnlineRegression` takes.

    Attributes
    ----------
    drift : ndarray of shape (d + 1,)
        The variance of the step of each of [b, w]: in a day if there were times, or else in a row.
    noise_variance : float
    names : ndarray of str
        Those of [b, w].

    Examples
    --------
    >>> bl.fit_drift(None, [1.0, 3.0, 1.0, 3.0, 1.0, 3.0]).drift
    array([0.])
    """

    drift: Floats
    noise_variance: float
    names: NDArray[np.object_]


def fit_drift(
    X: ArrayLike | None,
    y: ArrayLike,
    time: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
    noise_scale: ArrayLike | str | None = None,
    fit_intercept: bool = True,
    missing: str = "raise",
) -> DriftFit:
    """Find the drift and the noise variance of largest evidence, under a flat prior.

    Parameters
    ----------
    X : array or frame of shape (n, d), or None
        With no columns, only the level drifts. There may be 100 parameters at most.
    y : array of shape (n,)
        The target, in the order of time.
    time, sample_weight, noise_scale
        As in `OnlineRegression.run`.
    fit_intercept, missing
        As in `OnlineRegression`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.cumsum(0.5 * rng.normal(size=5000)) + rng.normal(size=5000)
    >>> fit = bl.fit_drift(None, y)
    >>> fit.drift.round(1), round(fit.noise_variance, 1)
    (array([0.2]), 1.0)
    >>> live = bl.OnlineRegression(drift=fit.drift, noise_variance=fit.noise_variance)
    """
    settings = Settings(drift=AUTO, fit_intercept=fit_intercept, missing=missing)
    roles = {"weight": sample_weight, "time": time, "noise_scale": noise_scale}
    rows = read_labelled_rows(X, y, StreamState(settings, None, None), roles)
    features = rows.x.features or unnamed(0)
    stream = settings.new_stream(features.width, keeps_rows=True)
    drift, noise_variance, dof, has_converged = stream.fit_drift(rows.feed())
    if not dof >= _FEWEST_SPARE_ROWS:
        raise ValueError(
            f"there are too few rows to learn the drift: it takes {_FEWEST_SPARE_ROWS} more than "
            "there are parameters, and some hundreds to learn it well"
        )
    if not has_converged:
        raise ValueError(
            "the search for the drift stopped short, so the evidence is flat: the rows can hardly "
            "tell the coefficients' steps apart. Use fewer features, or more rows"
        )
    names = ["intercept", *features.coef_names] if fit_intercept else features.coef_names
    return DriftFit(drift, noise_variance, np.array(names, dtype=object))
