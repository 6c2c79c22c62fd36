"""A stream's forecasts and estimates, row by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._columns.labels import paired
from bayeslin._columns.schema import FeatureSet
from bayeslin._results.intervals import interval
from bayeslin._results.responses import stream_interval


@dataclass(frozen=True, eq=False)
class Trace:
    """What `OnlineRegression.run` saw, row by row.

    Attributes
    ----------
    mean, std, dof : ndarray of shape (n,)
        The forecast of each row, made before its y was seen.
    coef, coef_std : ndarray of shape (n, d), or None
    intercept, intercept_std : ndarray of shape (n,), or None
        With ``coefs=True``, the estimates after each row, and their standard deviations. With
        ``smooth=True`` too, the estimates at each row given all the rows.
    coef_names : ndarray of str

    Examples
    --------
    >>> trace = bl.OnlineRegression(alpha=1.0, noise_variance=1.0).run([[0.0], [0.0]], [5.0, 6.0])
    >>> trace.mean, np.round(trace.interval(0.9)[1], 2)
    (array([0., 5.]), array([ inf, 7.33]))
    """

    mean: Floats
    std: Floats
    dof: Floats
    coef: Floats | None
    intercept: Floats | None
    _feature_set: FeatureSet
    _row_labels: Any = None  # the index of a pandas y. It is not pickled
    coef_std: Floats | None = None
    intercept_std: Floats | None = None
    _times: NDArray[np.datetime64] | None = None  # of the rows, if they had any
    _deviation: Floats | None = None  # of each feature over these rows, beside `coef`
    _family: tuple[str, str] | None = None  # its name and link, unless it is the Gaussian
    _linear: Any = None  # under a family, each η's mean and std, and the dispersion

    @property
    def coef_names(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return np.array(self._feature_set.coef_names, dtype=object)

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each forecast.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        if self._family:
            return stream_interval(self._family, self._linear, level, include_noise=True)
        return interval(self.mean, self.std, self.dof, level)

    def _paired(self, y: Any) -> Any:
        """Return y in the order of these rows, if both have labels."""
        labels = self._row_labels
        return y if labels is None else paired(labels.to_series(), y, "y", "the trace")

    def __repr__(self) -> str:
        return f"<Trace n_rows={len(self.mean)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_row_labels"}
