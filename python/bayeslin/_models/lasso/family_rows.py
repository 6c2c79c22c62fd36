"""The rows of a lasso under a family, and the quadratic that stands in for their deviance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._fitting.glm.census import Rows, take_census
from bayeslin._fitting.glm.rounds import Sums
from bayeslin._models.lasso.problem import needs_rows
from bayeslin._results.family import Likelihood
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, Parts, Sum

Point = Floats  # the coefficients, and then the intercept


def function_of(points: Sequence[Point], origin: Floats) -> _core.LinearFunction:
    table = np.array(points)
    return _core.LinearFunction(origin, table[:, :-1].T, table[:, -1] + table[:, :-1] @ origin)


@dataclass
class _Pass:
    """What a pass works out at some points. It may travel to a cluster's workers."""

    likelihood: Likelihood
    rows: Rows | None
    function: _core.LinearFunction

    def _outcome(self, chunk: Chunk) -> _core.Outcome:
        return (self.rows(chunk) if self.rows else chunk).outcome()

    def moments(self, chunk: Chunk) -> Parts:
        round = self.likelihood.core, 0.0, False
        moments, sums = _core.working_moments(round, self._outcome(chunk), self.function, False)
        return Parts((moments, Sums._make(sums)))

    def gradients(self, chunk: Chunk) -> Sum:
        outcome = self._outcome(chunk)
        return Sum(_core.losses_and_gradients(self.likelihood.core, outcome, self.function))


def _profile_of(rows: Rows | None, chunk: Chunk) -> Sum:
    return Sum(_core.Profile.of_rows((rows(chunk) if rows else chunk).data))


class FamilyRows:
    """Some of a source's rows. `rows` gives the others no weight."""

    def __init__(self, source: Source, likelihood: Likelihood, rows: Rows | None = None) -> None:
        self._source, self.likelihood, self._rows = source, likelihood, rows
        self.census = take_census(source, likelihood, rows)
        self.width = self.census.schema.features.width
        # Wide or sparse rows form no moments, and are solved on as they are.
        self.held = source.chunk if source.chunk and needs_rows(source.chunk) else None
        if self.held and rows:
            self.held = rows(self.held)

    def profile(self) -> _core.Profile:
        if self.held:
            return _core.LassoProblem.from_rows(self.held.data, True).profile()
        profile: _core.Profile = self._source.reduce(Each(partial(_profile_of, self._rows))).value
        return profile

    def moments(self, point: Point) -> tuple[_core.Moments, Sums]:
        at = _Pass(self.likelihood, self._rows, function_of([point], np.zeros(self.width)))
        moments, sums = self._source.reduce(Each(at.moments))
        return moments, sums

    def gradients(self, points: Sequence[Point], origin: Floats) -> Floats:
        """Return a row for each point: the loss, and the scores' sums times [1, x - origin]."""
        at = _Pass(self.likelihood, self._rows, function_of(points, origin))
        return np.array(self._source.reduce(Each(at.gradients)).value).T

    def working(self, point: Point, before: Point) -> tuple[_core.Data, Sums]:
        """Return the working rows of wide or sparse X, and the sums of the step from `before`."""
        assert self.held
        both = np.array([point, before])
        now, earlier = _core.predict_linear(self.held.x, both[:, :-1].T, both[:, -1]).T
        round = self.likelihood.core, 0.0, False
        data, sums = _core.working_rows(round, self.held.outcome(), now, earlier, None, None)
        return data, Sums._make(sums)

    def sums(self, point: Point) -> Sums:
        return self.working(point, point)[1] if self.held else self.moments(point)[1]

    def mean_deviances(self, points: Floats) -> Floats:
        if self.held:
            losses = np.array([self.sums(point).loss for point in points])
        else:
            losses = self.gradients(list(points), np.zeros(self.width))[:, 0]
        totals = self.census.totals
        return (losses - totals.least_loss) / totals.trials
