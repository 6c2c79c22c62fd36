"""Anderson and Rubin's intervals, which hold however weak the instruments are."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._persist.state import State, require_intact
from bayeslin._results.inference import Inference

_SAME_SUM = 1e-9  # a sum with no more of its variance than this from elsewhere is the coefficient


class WeakInstruments(NamedTuple):
    """`ratio` makes the core's Ratio, whose b is one parameter's error over `unit`."""

    parameter: int
    dof: float
    unit: float
    ratio: list[Floats]

    @property
    def cause(self) -> str:
        return "weak instruments"

    def adjusted(
        self, part: _core.Posterior, rows: Floats, found: Inference, level: float
    ) -> Inference:
        """A sum follows the parameter's interval as far as it moves with that parameter."""
        from scipy.special import fdtrc, fdtri

        ratio, count = _core.Ratio(*self.ratio), len(self.ratio[0])
        own = part.contrast_root(np.eye(1, rows.shape[1], self.parameter))[0]
        slopes = part.contrast_root(rows) @ own / (own @ own)
        ends = self.unit * np.array(ratio.bounds(count * fdtri(count, self.dof, level)))
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(slopes**2 * (own @ own) / found.stderr**2)
            rest = (found.upper - found.estimate) * np.sqrt(np.maximum(1 - shares, 0))
            below, above = np.sort(np.outer(slopes, ends), axis=1).T
            lower, upper = (
                found.estimate - np.hypot(below, rest),
                found.estimate + np.hypot(above, rest),
            )
            to_zero = -found.estimate / slopes / self.unit
        p_value = np.maximum(found.p_value, fdtrc(count, self.dof, ratio.chi_square(1e100) / count))
        for j in np.flatnonzero(shares > 1 - _SAME_SUM):
            p_value[j] = fdtrc(count, self.dof, ratio.chi_square(to_zero[j]) / count)
        if count > 1:  # instruments that disagree would otherwise narrow the interval
            lower, upper = np.minimum(lower, found.lower), np.maximum(upper, found.upper)
            p_value = np.maximum(p_value, found.p_value)
        p_positive = np.where(found.estimate > 0, 1 - p_value / 2, p_value / 2)
        moved = found._replace(lower=lower, upper=upper, p_value=p_value, p_positive=p_positive)
        return Inference(*np.where(shares > _SAME_SUM**2, moved, found))

    def state(self) -> State:
        return {"weak_instruments": self._asdict()}

    @classmethod
    def from_state(cls, state: State, n_parameters: int) -> "WeakInstruments":
        found = cls(**state)
        count = len(found.ratio[0]) if found.ratio else 0
        require_intact(
            type(found.parameter) is int
            and 0 <= found.parameter < n_parameters
            and all(type(each) is float and each > 0 for each in (found.dof, found.unit))
            and all(
                isinstance(each, np.ndarray) and np.isfinite(each).all() for each in found.ratio
            )
            and [each.shape for each in found.ratio] == [(count,)] * 2 + [(count, count)] * 3,
            "the instruments",
        )
        return found
