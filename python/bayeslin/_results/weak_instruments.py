"""Anderson and Rubin's intervals, which hold however weak the instruments are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._persist.state import State, require_intact
from bayeslin._results.estimates import DenseEstimate, Query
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
        from scipy.special import fdtrc

        ratio, count = _core.Ratio(*self.ratio), len(self.ratio[0])
        slopes = rows @ self._link(part)
        shares, lower, upper = self._moved(part, slopes, found[:4], level)
        with np.errstate(all="ignore"):
            to_zero = -found.estimate / slopes / self.unit
        p_value = np.maximum(found.p_value, fdtrc(count, self.dof, ratio.chi_square(1e100) / count))
        for j in np.flatnonzero(shares > 1 - _SAME_SUM):
            p_value[j] = fdtrc(count, self.dof, ratio.chi_square(to_zero[j]) / count)
        if count > 1:
            p_value = np.maximum(p_value, found.p_value)
        p_positive = np.where(found.estimate > 0, 1 - p_value / 2, p_value / 2)
        moved = found._replace(lower=lower, upper=upper, p_value=p_value, p_positive=p_positive)
        return Inference(*np.where(shares > _SAME_SUM**2, moved, found))

    def bands(
        self, estimate: DenseEstimate, query: Query, plain: Sequence[Floats], level: float
    ) -> tuple[Floats, Floats]:
        """Return the ends of forecasts, given their usual means, stds and ends as columns."""
        if estimate.role:
            raise ValueError(
                "the instruments are weak, so a forecast beside absorbed factors has no interval. "
                "Use predict, or means for an average with its interval"
            )
        link, first = self._link(part := estimate.posteriors[0]), int(estimate.has_intercept)
        slopes = _core.predict_linear(query.chunk.x, link[first:, np.newaxis], first * link[:1])
        return self._moved(part, query.chunk.with_gaps(slopes), plain, level)[1:]

    def _link(self, part: _core.Posterior) -> Floats:
        """Return how far each parameter moves with the instrumented one."""
        root = part.contrast_root(np.eye(len(part.mean())))
        own = root[self.parameter]
        return root @ own / (own @ own)

    def _moved(
        self, part: _core.Posterior, slopes: Floats, plain: Sequence[Floats], level: float
    ) -> tuple[Floats, Floats, Floats]:
        """Return the parameter's share of each sum's variance, and the sum's ends."""
        from scipy.special import fdtri

        (estimate, stderr, plain_lower, plain_upper), count = plain, len(self.ratio[0])
        ends = _core.Ratio(*self.ratio).bounds(count * fdtri(count, self.dof, level))
        with np.errstate(all="ignore"):
            shares = np.nan_to_num((slopes * part.deviations()[self.parameter] / stderr) ** 2)
            rest = (plain_upper - estimate) * np.sqrt(np.maximum(1 - shares, 0))
            moves = np.multiply.outer(self.unit * np.array(ends), slopes)
            below, above = np.sort(np.where(slopes == 0, 0, moves), axis=0)
            lower, upper = estimate - np.hypot(below, rest), estimate + np.hypot(above, rest)
        if count > 1:  # instruments that disagree would otherwise narrow the interval
            lower, upper = np.minimum(lower, plain_lower), np.maximum(upper, plain_upper)
        return shares, lower, upper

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
