"""`te(x, z)`: the products of two cubic splines, with a smoothness in each direction.

Each spline's functions are orthonormal at its knots, and each has a roughness of its own. So the
surface's roughness along either direction is a weighted sum of its squared coefficients (Wood,
"Low-rank scale-invariant tensor product smooths for generalized additive mixed models", 2006).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.smooths.protocol import (
    CubicBasis,
    Option,
    Penalty,
    Smooth,
    straight_line,
)
from bayeslin._columns.formula.smooths.spline import Histogram, Spline

KNOTS = 10  # in each direction, if k is not stated


class Margins(NamedTuple):
    first: Histogram
    second: Histogram

    @property
    def is_empty(self) -> bool:
        return self.first.is_empty

    def merged(self, other: "Margins") -> "Margins":
        return Margins(self.first.merged(other.first), self.second.merged(other.second))


def _margin(table: Floats, period: float) -> tuple[Floats, Floats]:
    """Return the table of a constant, any line and the bends, and the roughness of each."""
    knots = table[:, 0]
    straight = [np.ones(len(knots))] if period else [np.ones(len(knots)), straight_line(knots)]
    bends = table[:, 1 : 1 + len(knots) - len(straight)]
    squares = (bends**2).mean(axis=0)
    roughness = np.append(np.zeros(len(straight)), 1 / squares)
    return np.column_stack([knots, *straight, bends / np.sqrt(squares)]), roughness


class SurfaceBasis(CubicBasis):
    def __init__(self, tables: Sequence[Floats], periods: Sequence[float], lines: int) -> None:
        (first, along_first), (second, along_second) = map(_margin, tables, periods)
        left_out = [(0, 0)]
        for j, line in enumerate([(1, 0), (0, 1)]):
            if not (periods[j] or lines >> j & 1):
                left_out.append(line)
        every = product(range(len(along_first)), range(len(along_second)))
        pairs = [pair for pair in every if pair not in left_out]
        pairs.sort(key=lambda pair: along_first[pair[0]] + along_second[pair[1]] > 0)
        self._roughness = np.array([[along_first[i], along_second[j]] for i, j in pairs]).T
        super().__init__([first, second], periods, pairs)

    def penalties(self) -> list[Penalty]:
        rough = (each for each in self._roughness if each.any())
        return [(np.flatnonzero(each).tolist(), each[each > 0]) for each in rough]


@dataclass(frozen=True)
class Surface(Smooth):
    k: tuple[int, ...] = ()
    period: tuple[float | None, ...] = ()

    n_variables = 2
    needs = "needs a pass for its knots: fit it on some rows first, and pass that model's formula_"

    @classmethod
    def of(cls, **options: Option) -> "Surface":
        given, period = options.get("k", ()), options.get("period", ())
        k = given if isinstance(given, tuple) else (given, given)
        counts = tuple(int(n) for n in k if isinstance(n, float) and n.is_integer() and n >= 3)
        if k and not len(k) == len(counts) == 2:
            raise ValueError("k must be a whole number from 3 up, or a list of two")
        if counts and counts[0] * counts[1] > _core.most_functions:
            raise ValueError(f"the two k may multiply to {_core.most_functions} at most")
        if not isinstance(period, tuple) or len(period) not in (0, 2):
            raise ValueError("period must list both directions, as in [None, 24]")
        if any(each is not None and each <= 0 for each in period):
            raise ValueError("each period must be above 0, or None")
        return cls(counts, period if any(period) else ())

    @property
    def periods(self) -> Sequence[float]:
        return [each or 0.0 for each in self.period or (None, None)]

    @property
    def can_be_straight(self) -> bool:
        return True

    @property
    def _splines(self) -> list[Spline]:
        return list(map(Spline, self.k or (KNOTS, KNOTS), self.periods))

    def tally(self, variables: Sequence[Floats], weights: Floats | None) -> Margins:
        pairs = zip(self._splines, variables, strict=True)
        return Margins(*(spline.tally([x], weights) for spline, x in pairs))

    def learn(self, tally: Margins) -> Floats:
        """Stack the two splines' tables, after a column that says whose each row is."""
        first, second = map(Spline.learn, self._splines, tally)
        both = np.zeros((len(first) + len(second), 1 + max(len(first), len(second))))
        both[: len(first), 1 : 1 + first.shape[1]] = first
        both[len(first) :, 1 : 1 + second.shape[1]] = second
        both[len(first) :, 0] = 1
        return both

    @staticmethod
    def _tables(learned: Floats) -> list[Floats]:
        return [learned[learned[:, 0] == j, 1:] for j in range(2)]

    def suits(self, learned: Floats) -> bool:
        if learned.ndim != 2 or learned.shape[1] < 3:
            return False
        return all(
            spline.suits(table)
            and table.shape[1] >= len(table)
            and (np.abs(table[:, 1 : len(table) - (not spline.period)]).max(axis=0) > 1e-99).all()
            for spline, table in zip(self._splines, self._tables(learned), strict=True)
        )

    def basis(self, learned: Floats, lines: int) -> SurfaceBasis:
        return SurfaceBasis(self._tables(learned), self.periods, lines)
