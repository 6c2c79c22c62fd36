"""What a model says of some rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.labelled import axis_labels

Ends = tuple[Floats, Floats]

# A mean is a sum over pairs of quantiles, which are evenly spaced in their normal scores. Gaussian
# noise is followed far out. Other noise is cut off at a tail of 1 in 2,700, since a Student-t gives
# exp(y) no finite mean, and residuals tell little of what lies further.
_GAUSSIAN_SCORES = np.arange(0.25, 10, 0.5)
_OTHER_SCORES = np.arange(0.125, 3.5, 0.25)
_OTHER_LEVELS = [math.erf(score / math.sqrt(2)) for score in _OTHER_SCORES]


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each row's mean, standard deviation and interval. With k targets, each has shape (n, k).

    Attributes
    ----------
    mean, std, lower, upper : ndarray of shape (n,)
        With learned noise, ``std`` is the scale of a Student-t. It is NaN beside conformal
        intervals, and on a formula's original scale.
    median : ndarray of shape (n,)
        It differs from the mean on a formula's original scale, and where the noise is skewed.
    level : float

    Examples
    --------
    >>> model = bl.LeastSquares().fit({"area": [1, 2, 3, 4]}, [3.1, 4.9, 7.2, 8.8])
    >>> f = model.forecast({"area": 5})
    >>> f.mean.round(1), f.lower.round(1), f.upper.round(1)
    (array([10.8]), array([9.9]), array([11.8]))
    """

    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats
    level: float

    @cached_property
    def median(self) -> Floats:
        if "_ends_at" not in vars(self):
            return self.mean
        lower, upper = next(self._quantiles())
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(upper - lower), (lower + upper) / 2, self.mean)

    def to_frame(self) -> Any:
        """Return the means, stds and intervals as a pandas frame, with the labels of X's rows.

        With several targets, each of those has a column for each target's number.
        """
        import pandas

        index, names = vars(self).get("_index"), ("mean", "std", "lower", "upper")
        if np.ndim(self.mean) < 2:
            return pandas.DataFrame(
                {name: np.atleast_1d(getattr(self, name)) for name in names}, index
            )
        return pandas.concat(
            {name: pandas.DataFrame(getattr(self, name), index) for name in names}, axis=1
        )

    def _quantiles(self) -> Iterator[Ends]:
        """Yield the pairs of quantiles, from the middle outwards."""
        if ends_at := vars(self).get("_ends_at"):
            return map(ends_at, _OTHER_LEVELS)
        return ((self.mean - z * self.std, self.mean + z * self.std) for z in _GAUSSIAN_SCORES)

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps the quantiles, in place of the model and the rows that give them."""
        if "_ends_at" not in vars(self):
            return vars(self)
        known = dict(zip(_OTHER_LEVELS, self._quantiles(), strict=True))
        return vars(self) | {"_ends_at": known.get}


def labelled_like(X: Any, forecast: Forecast) -> Forecast:
    """Note the labels of the rows that were forecast, if they have any."""
    if type(X) is not np.ndarray and getattr(X, "ndim", 0) == 2:
        vars(forecast)["_index"] = axis_labels(X, 0)
    return forecast


def with_shape(at_level: Callable[[float], Forecast], level: float) -> Forecast:
    """Make a forecast whose noise is not Gaussian. It asks for other levels if it needs them."""
    forecast = at_level(level)
    mean = forecast.mean.copy()

    def ends_at(other_level: float) -> Ends:
        other = at_level(other_level)
        if not np.array_equal(other.mean, mean, equal_nan=True):
            raise ValueError("the rows of this forecast have changed since. Forecast them again")
        return other.lower, other.upper

    vars(forecast)["_ends_at"] = ends_at
    return forecast


def transformed(forecast: Forecast, function: Callable[[Floats], Floats]) -> Forecast:
    """Return the forecast of a monotonic function of the target."""
    scores = _OTHER_SCORES if "_ends_at" in vars(forecast) else _GAUSSIAN_SCORES
    weights = np.exp(-(scores**2) / 2)
    mean, last = np.zeros_like(forecast.mean), None
    with np.errstate(invalid="ignore", over="ignore"):
        for weight, ends in zip(weights / weights.sum(), forecast._quantiles(), strict=True):
            values = np.array([function(end) for end in ends])
            # A quantile that is infinite, for want of rows so far out, stays at the one before.
            last = values if last is None else np.where(np.isfinite(values), values, last)
            mean += weight * last.mean(axis=0)
    lower, upper = function(forecast.lower), function(forecast.upper)
    result = without_std(mean, (np.minimum(lower, upper), np.maximum(lower, upper)), forecast.level)
    vars(result).update(median=function(forecast.median), _index=vars(forecast).get("_index"))
    return result


def without_std(mean: Floats, ends: tuple[Floats, Floats], level: float) -> Forecast:
    """Make a forecast whose intervals do not come from a standard deviation."""
    return Forecast(mean, np.full_like(mean, np.nan), *ends, level)
