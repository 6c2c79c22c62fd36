"""What Newton's method asks of a way to make its rounds, and what a round reports."""

import math
from typing import NamedTuple, Protocol

from bayeslin import _core
from bayeslin._results.family import Likelihood
from bayeslin._results.fit import Fit

SMALL_MOVE = 0.5  # of η. Within it, a row's likelihood is close to its quadratic
_WILD_MOVE = 30
_MOST_SURPRISE = 0.9  # of the fall in the loss that a step foresaw


class Sums(NamedTuple):
    """As the core's WorkingSums. The step is the one that led to this round's η."""

    loss: float
    pearson: float
    surprise: float = 0.0
    step: float = 0.0
    shape_score: float = 0.0
    shape_curvature: float = 0.0
    shape_squares: float = 0.0
    largest_move: float = 0.0

    def merged(self, other: "Sums") -> "Sums":
        totals = [mine + theirs for mine, theirs in zip(self[:-1], other[:-1], strict=True)]
        return Sums._make([*totals, max(self.largest_move, other.largest_move)])

    def overshot(self, unit: float, *, is_newton: bool) -> bool:
        """Say whether the step went too far. `unit` is the size of a move of η by 1."""
        move = self.largest_move * unit
        if not math.isfinite(self.loss):
            return True
        if not is_newton:
            return move > _WILD_MOVE
        return move > SMALL_MOVE and not self.surprise <= _MOST_SURPRISE * self.step


class Rounds(Protocol):
    """It holds a point, which is every row's η, and the point before that."""

    is_newton: bool  # whether a Newton step from the point before led to this one

    @property
    def sums(self) -> Sums | None:
        """Those of the latest round, or None if it failed before its rows had been read."""

    def solve(self, likelihood: Likelihood, priors: _core.Priors, *, expected: bool) -> None:
        """Weigh the rows at the point, and fit them. `expected` asks for Fisher's weights."""

    def advance(self) -> float:
        """Move to the latest fit, and return how far that is in standard errors."""

    def retreat(self, share: float) -> None:
        """Go back along the last step, to this share of it."""

    def has_settled(self, tolerance: float) -> bool:
        """Say whether the latest fit is within so many errors of the optimum."""

    @property
    def posterior(self) -> _core.Posterior:
        """That of the latest fit."""

    def fit(self) -> Fit:
        """Return the latest fit."""


def remaining(lengths: list[float], power: int) -> float:
    """Foresee what is left after these steps, whose ratio falls to this power each time."""
    if lengths[-1] == 0:
        return 0.0
    if len(lengths) < 2 or lengths[-1] >= lengths[-2]:
        return math.inf
    ratio = lengths[-1] / lengths[-2]
    return lengths[-1] * ratio**power / (1 - ratio)
