"""What a model says of some rows."""

from dataclasses import dataclass

import numpy as np

from bayeslin._base.arguments import Floats


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each row's mean, standard deviation and interval. With k targets, each has shape (n, k).

    Attributes
    ----------
    mean, std, lower, upper : ndarray of shape (n,)
        With learned noise, ``std`` is the scale of a Student-t. It is NaN beside conformal
        intervals, and on a formula's original scale.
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


def without_std(mean: Floats, ends: tuple[Floats, Floats], level: float) -> Forecast:
    """Make a forecast whose intervals do not come from a standard deviation."""
    return Forecast(mean, np.full_like(mean, np.nan), *ends, level)
