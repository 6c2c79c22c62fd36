"""`s(x)`: a natural or cyclic cubic spline, whose roughness is a sum of squared coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.smooths.protocol import (
    CubicBasis,
    Option,
    Penalty,
    Residuals,
    Smooth,
    straight_line,
)

_DIRECTIONS = {"": 0, "increasing": 1, "decreasing": -1}
KNOTS = 20  # to begin with, if k is not stated
_MOST_SHAPED_KNOTS = 40  # to which a curve with a shape may grow, since each knot is a bound
_MOST_FEATURES = 2000  # to which the curves of one term may grow together


class Histogram(NamedTuple):
    """As in the core's data/histogram.hpp."""

    shift: int
    least: Floats
    weights: Floats
    largest: float

    @classmethod
    def of(cls, x: Floats, weights: Floats | None) -> "Histogram":
        bins = _core.histogram(x, np.empty(0) if weights is None else weights, 0)
        return cls(*bins, np.max(x if weights is None else x[weights > 0], initial=-np.inf))

    @property
    def is_empty(self) -> bool:
        return not len(self.least)

    def merged(self, other: "Histogram") -> "Histogram":
        least, weights = np.r_[self.least, other.least], np.r_[self.weights, other.weights]
        bins = _core.histogram(least, weights, max(self.shift, other.shift))
        return Histogram(*bins, max(self.largest, other.largest))

    def knots(self, count: int, period: float) -> Floats:
        knots = _core.histogram_knots(*self, count)
        if len(knots) == 1:  # a constant, which any other knot will serve
            return np.append(knots, knots + (period / 2 or max(abs(knots[0]), 1)))
        if period and len(knots) > 2 and knots[0] + period - knots[-1] < np.diff(knots).min() / 2:
            return _core.histogram_knots(*self, count + 1)[:-1]  # the ends all but meet
        return knots


class SplineBasis(CubicBasis):
    def __init__(self, table: Floats, period: float, *, with_line: bool) -> None:
        # With two knots nothing bends, and the line is all that there is.
        self.has_line = with_line or table.shape[1] == 1
        if self.has_line:
            table = np.insert(table, 1, straight_line(table[:, 0]), axis=1)
        super().__init__([table], [period])

    def penalties(self) -> list[Penalty]:
        bends = range(self.has_line, self.width)
        return [(bends, np.ones(len(bends)))] if bends else []


@dataclass(frozen=True)
class Spline(Smooth):
    k: int | None = None
    period: float = 0.0
    knots: tuple[float, ...] = ()
    shape: str = ""

    needs = "needs knots: list them in knots=[...]"

    @classmethod
    def of(cls, **options: Option) -> "Spline":
        most = _core.most_knots
        k, period, knots = (options.get(name) for name in ("k", "period", "knots"))
        if k is not None and not (isinstance(k, float) and k.is_integer() and 3 <= k <= most):
            raise ValueError(f"k must be a whole number from 3 to {most}")
        if period is not None and not (isinstance(period, float) and period > 0):
            raise ValueError("period must be above 0")
        if not isinstance(shape := options.get("shape", ""), str) or shape not in _DIRECTIONS:
            raise ValueError("shape must be 'increasing' or 'decreasing'")
        if shape and period:
            raise ValueError("a cyclic curve comes back to its start, so it takes no shape")
        if knots is None:
            return cls(None if k is None else int(k), period or 0.0, (), shape)
        listed = knots if isinstance(knots, tuple) else ()
        knots = tuple(knot for knot in listed if knot is not None) if None not in listed else ()
        if not 3 <= len(knots) <= most or any(a >= b for a, b in pairwise(knots)):
            raise ValueError(f"knots must list from 3 to {most} numbers, rising")
        if k:
            raise ValueError("give k or knots, not both")
        if period and knots[-1] - knots[0] >= period:
            raise ValueError("the knots must lie within one period")
        return cls(None, period or 0.0, knots, shape)

    @property
    def is_stated(self) -> bool:
        return bool(self.knots)

    @property
    def direction(self) -> int:
        return _DIRECTIONS[self.shape]

    @property
    def can_be_straight(self) -> bool:
        return not self.period

    @property
    def may_refine(self) -> bool:
        return not (self.k or self.knots)

    @property
    def periods(self) -> Sequence[float]:
        return [self.period]

    def tally(self, variables: Sequence[Floats], weights: Floats | None) -> Histogram:
        (x,) = variables
        return Histogram.of(x % self.period if self.period else x, weights)

    def learn(self, tally: Histogram | None) -> Floats:
        count = self.k or KNOTS
        knots = np.array(self.knots) if tally is None else tally.knots(count, self.period)
        if tally and 2 * len(knots) < min(count, len(tally.least)) - 1 and not self.period:
            raise ValueError(
                f"most values are all but equal beside their range, from {knots[0]:g} to "
                f"{knots[-1]:g}, so there would be only {len(knots)} knots. Remove the outliers, "
                "take a logarithm, or list the knots"
            )
        return np.column_stack([knots, _core.spline_bends(knots, self.period)])

    def refined(
        self,
        tally: Histogram,
        learned: Floats,
        x: Floats,
        cells: Floats,
        n_cells: int,
        residuals: Sequence[Residuals],
    ) -> Floats | None:
        knots, multiple = learned[:, 0], 1
        for values, weights, groups, least in residuals:
            curves = cells
            if groups is not None:
                joint = groups * float(n_cells) + (cells if cells.size else 0)
                curves = np.unique(joint, return_inverse=True)[1].astype(np.float64)
            found = _core.knot_multiple(x, values, weights, curves, knots, self.period, least)
            multiple = max(multiple, found)
        count = min(multiple * len(knots), _core.most_knots, _MOST_FEATURES // n_cells)
        count = min(count, _MOST_SHAPED_KNOTS) if self.shape else count
        if count <= len(knots) or len(finer := tally.knots(count, self.period)) <= len(knots):
            return None
        return np.column_stack([finer, _core.spline_bends(finer, self.period)])

    def suits(self, learned: Floats) -> bool:
        is_table = learned.ndim == 2 and learned.shape[0] >= 2 and learned.shape[1] >= 1
        return is_table and bool((np.diff(learned[:, 0]) > 0).all())

    def basis(self, learned: Floats, lines: int) -> SplineBasis:
        return SplineBasis(learned, self.period, with_line=bool(lines))
