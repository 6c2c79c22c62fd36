"""Normal and Student-t intervals."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, number

# A t quantile is about (2 tail)^(-1/dof). Past e to this power, its square nears overflow, and
# scipy returns a finite stand-in.
_LARGEST_LOG_QUANTILE = 300
_ORDINARY_QUANTILE = 100
_DOF_STEPS = 1024  # in each doubling of the degrees of freedom


def _quantiles(dof: ArrayLike, level: float) -> Floats:
    tail = (1 - number(level, "level", above=0, below=1)) / 2
    dof = np.asarray(dof, dtype=np.float64)
    if np.isinf(dof).all():
        from statistics import NormalDist

        return np.asarray(-NormalDist().inv_cdf(tail))
    from scipy.special import stdtrit

    is_bounded = dof > -np.log(2 * tail) / _LARGEST_LOG_QUANTILE
    return np.where(is_bounded, -stdtrit(np.where(is_bounded, dof, 1), tail), np.inf)


@lru_cache
def quantile(dof: float, level: float) -> float:
    """This is cached, because it costs more than all the rest of one row's forecast."""
    return float(_quantiles(dof, level))


def interval(mean: Floats, std: Floats, dof: ArrayLike, level: float) -> tuple[Floats, Floats]:
    """Return the central interval. `dof` broadcasts against `std`, and at 0 gives infinite ends."""
    factor = quantile(dof, level) if type(dof) is float and type(level) is float else 0
    if 0 < factor < _ORDINARY_QUANTILE:
        half_width = factor * std
        return mean - half_width, mean + half_width
    with np.errstate(over="ignore", invalid="ignore"):
        half_width = np.nan_to_num(_quantiles(dof, level) * std, nan=np.inf, posinf=np.inf)
        return mean - half_width, mean + half_width


def row_intervals(
    mean: Floats, std: Floats, dof: Floats, level: float, *, rounds: bool
) -> tuple[Floats, Floats]:
    """Return the central intervals of rows that differ in their degrees of freedom.

    A t quantile is slow, so rows with the same dof share one. With `rounds`, each dof is first
    rounded down to a fine grid, so that there are few.
    """
    if rounds:
        dofs = np.nan_to_num(dof, nan=1.0).ravel()
        steps, places = _core.number_keys(np.floor(_DOF_STEPS * np.log2(dofs)).astype(np.int64))
        with np.errstate(over="ignore"):
            distinct = np.exp2(steps / _DOF_STEPS)
    else:
        bits, places = _core.number_keys(dof.ravel().view(np.int64))
        distinct = bits.view(np.float64)
    quantiles = np.broadcast_to(_quantiles(distinct, level), distinct.shape)[places]
    with np.errstate(invalid="ignore"):
        half_width = np.where(std == 0, 0, quantiles.reshape(std.shape) * std)
    return mean - half_width, mean + half_width


def two_sided_p(estimate: Floats, stderr: Floats, dof: ArrayLike) -> Floats:
    from scipy.special import stdtr

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        return np.nan_to_num(2 * stdtr(dof, -np.abs(estimate / stderr)), nan=1.0)
