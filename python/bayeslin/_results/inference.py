"""From estimates and their errors to intervals, p-values and the chance of being positive."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._persist.state import State
from bayeslin._results.intervals import interval, two_sided_p

# An anytime test weighs the evidence against a prior that is worth so many rows (Lindon, Ham,
# Tingley and Bojinov, "Anytime-valid linear models and regression adjusted causal inference in
# randomized experiments", 2022). Any fixed number is valid. With this one, intervals are near their
# narrowest from 300 to 30,000 rows, and widen only slowly beyond.
_PRIOR_ROWS = 100


class Inference(NamedTuple):
    """Each has an entry for each estimate."""

    estimate: Floats
    stderr: Floats
    lower: Floats
    upper: Floats
    dof: Floats
    p_value: Floats
    p_positive: Floats


class Region(Protocol):
    """What a fit knows of its parameters, where that is not a Student-t."""

    @property
    def cause(self) -> str:
        """In words, for errors."""

    def adjusted(
        self, part: _core.Posterior, rows: Floats, found: Inference, level: float
    ) -> Inference:
        """Correct what was found for these weighted sums of the parameters."""

    def state(self) -> State: ...


def infer(
    estimate: Floats, stderr: Floats, dof: ArrayLike, level: float, n_rows: float | None = None
) -> Inference:
    """With `n_rows`, the intervals and p-values hold at every number of rows at once."""
    from scipy.special import stdtr

    dof = np.broadcast_to(np.asarray(dof, dtype=np.float64), np.shape(estimate))
    with np.errstate(all="ignore"):
        t = np.nan_to_num(estimate / stderr)
        half_width = np.nan_to_num(
            critical_t(dof, level, n_rows) * stderr, nan=np.inf, posinf=np.inf
        )
        p_value = (
            two_sided_p(estimate, stderr, dof) if n_rows is None else _anytime_p(t, dof, n_rows)
        )
        p_positive = np.nan_to_num(stdtr(dof, t), nan=0.5)
    ends = estimate - half_width, estimate + half_width
    return Inference(estimate, stderr, *ends, dof, p_value, p_positive)


def critical_t(dof: Floats, level: float, n_rows: float | None = None) -> Floats:
    """Return the half-width of an interval, in standard errors."""
    if n_rows is None:
        return interval(np.zeros_like(dof), np.ones_like(dof), dof, level)[1]
    share = _PRIOR_ROWS / (_PRIOR_ROWS + n_rows)
    bar = -2 * math.log1p(-number(level, "level", above=0, below=1)) - math.log(share)
    with np.errstate(all="ignore"):
        growth = np.expm1(bar / (dof + 1))
        room = 1 - share * (1 + growth)
        squares = np.where(np.isinf(dof), bar, dof * growth) / room
        return np.where((room > 0) & (dof > 0), np.sqrt(squares), np.inf)


def _anytime_p(t: Floats, dof: Floats, n_rows: float) -> Floats:
    """Return one over the Bayes factor against zero."""
    share, squares = _PRIOR_ROWS / (_PRIOR_ROWS + n_rows), np.minimum(t**2, 1e300)
    of_student = (dof + 1) * (np.log1p(squares / dof) - np.log1p(share * squares / dof))
    twice_log = math.log(share) + np.where(np.isinf(dof), (1 - share) * squares, of_student)
    return np.exp(-np.maximum(np.nan_to_num(twice_log), 0) / 2)
