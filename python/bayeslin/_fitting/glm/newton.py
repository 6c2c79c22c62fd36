"""Newton's method for a family. It converges, or it raises."""

import math
from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import FeatureSet, listed
from bayeslin._fitting.glm.rounds import SMALL_MOVE, Rounds, Sums
from bayeslin._fitting.glm.shapes import Shapes
from bayeslin._results.family import BINOMIAL, GAMMA

MOST_ROUNDS = 400
_LONGEST_RETRY = 10  # the largest move of η, in a step that is taken again
_ROUNDING = 1e-10  # a move of η that shows nothing
_ROUNDS_TO_FREEZE = 40  # a learned prior that still changes after so many is held where it is

# The weak prior that bounds separated rows has these deviations on the scale of η: for a level,
# and for one standard deviation of a number.
_OF_LEVEL, _OF_NUMBER = 5, 30
_LONG_ROUNDS = 8  # rows that still move far after so many steps may be separated
# A step of fewer errors than the first that moves some η by the second has met no resistance.
_NO_STEP, _SOME_MOVE = 1e-4, 0.02


class Newton:
    """`deviations` gives those of the features. `may_hold_back` allows the weak prior."""

    def __init__(
        self,
        shapes: Shapes,
        priors: _core.Priors,
        features: FeatureSet,
        deviations: Callable[[], Floats],
        *,
        is_learned: bool,
        may_hold_back: bool,
    ) -> None:
        self.shapes, self._priors, self._features = shapes, priors, features
        self._deviations, self._is_learned = deviations, is_learned
        self._can_separate = shapes.likelihood.name != GAMMA
        self._may_hold_back, self.is_held_back = may_hold_back and self._can_separate, False
        self.length = 0.0  # of the last step, in standard errors
        if is_learned and self._can_separate and features.indicators:
            self._hold_back(np.zeros(features.width))

    def _hold_back(self, deviations: Floats) -> None:
        least = (deviations / _OF_NUMBER) ** 2
        least[self._features.indicators] = _OF_LEVEL**-2
        self._priors = self._priors.with_least_precision(least)

    def priors(self) -> _core.Priors:
        return self._priors.at_noise(self.shapes.likelihood.dispersion)

    def converge(self, rounds: Rounds, tolerance: float, most_rounds: int = MOST_ROUNDS) -> bool:
        """Return whether the rounds settled."""
        unit, n_steps, coef = self.shapes.unit, 0, None
        self.length = math.inf
        for _ in range(most_rounds):
            if not (sums := self._solve(rounds)):
                continue
            move, n_steps = sums.largest_move * unit, n_steps + 1
            has_no_resistance = self.length < _NO_STEP and move > _SOME_MOVE
            runs_far = self._may_hold_back and n_steps >= _LONG_ROUNDS and move > SMALL_MOVE
            if has_no_resistance or runs_far:
                self._on_runaway(coef, rounds.posterior.coef, is_sure=has_no_resistance)
            earlier, coef, was_newton = self.length, rounds.posterior.coef, rounds.is_newton
            self.length = rounds.advance()
            change = self.shapes.update(sums, rounds)
            if was_newton and move < _ROUNDING and change < tolerance:
                return True
            is_slow = self._can_separate and move > _SOME_MOVE and self.length > earlier / 10
            is_slow = is_slow and not (has_no_resistance and rounds.fit().estimate.role)
            if change < tolerance and not is_slow and rounds.has_settled(tolerance):
                return True
            if n_steps == _ROUNDS_TO_FREEZE and self._is_learned and not self.shapes.has_groups:
                self._priors = _core.Priors.behind(rounds.posterior)
        return False

    def _solve(self, rounds: Rounds) -> Sums | None:
        """Make a round, or if the step before it went too far, go back and return None."""
        unit, error = self.shapes.unit, None
        try:
            rounds.solve(self.shapes.likelihood, self.priors(), expected=False)
        except ValueError as found:
            error = found
        sums = rounds.sums
        if sums and sums.overshot(unit, is_newton=rounds.is_newton):
            rounds.retreat(min(0.5, _LONGEST_RETRY / max(sums.largest_move * unit, 1)))
            self.length = math.inf
            return None
        if error:
            raise error
        return sums

    def _on_runaway(self, before: Floats | None, coef: Floats, *, is_sure: bool) -> None:
        """Bound the features that separate the rows, or refuse them by name."""
        if self.is_held_back or before is None or not self._can_separate:
            return
        scales = self._deviations()
        scales[self._features.indicators] = 1
        moves = np.abs(coef - before) * scales
        if moves.max(initial=0) < _SOME_MOVE**2:
            return  # only absorbed effects run away, and the other coefficients have a limit
        if self._may_hold_back:
            self._hold_back(scales)
            self.is_held_back, self.length = True, math.inf
        elif is_sure:
            names = [self._features.coef_names[j] for j in np.flatnonzero(moves > moves.max() / 2)]
            how = (
                "separate the classes" if self.shapes.likelihood.name == BINOMIAL else "mark zeros"
            )
            raise ValueError(
                f"the rows are separated: some values of {listed(names)} {how} perfectly, so under "
                "a flat prior a coefficient is infinite. Use the default prior, or leave it out"
            )
