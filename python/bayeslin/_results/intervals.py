"""Normal and Student-t intervals."""

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import Floats, number

# A t quantile is about (2 tail)^(-1/dof). Past e to this power, its square nears overflow, and
# scipy returns a finite stand-in.
_LARGEST_LOG_QUANTILE = 300


def interval(mean: Floats, std: Floats, dof: ArrayLike, level: float) -> tuple[Floats, Floats]:
    """The central interval. `dof` broadcasts against `std`; at zero or below, it has no ends."""
    tail = (1 - number(level, "level", above=0, below=1)) / 2
    dof = np.asarray(dof, dtype=np.float64)
    if np.isinf(dof).all():
        from statistics import NormalDist

        quantile = np.asarray(-NormalDist().inv_cdf(tail))
    else:
        from scipy.special import stdtrit

        is_bounded = dof > -np.log(2 * tail) / _LARGEST_LOG_QUANTILE
        quantile = np.where(is_bounded, -stdtrit(np.where(is_bounded, dof, 1), tail), np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        half_width = np.nan_to_num(quantile * std, nan=np.inf, posinf=np.inf, copy=False)
        return mean - half_width, mean + half_width


def two_sided_p(estimate: Floats, stderr: Floats, dof: ArrayLike) -> Floats:
    from scipy.special import stdtr

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        return np.nan_to_num(2 * stdtr(dof, -np.abs(estimate / stderr)), nan=1.0)
