"""The rounds of a model whose terms are all columns of X. Each is one pass for the moments."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema
from bayeslin._fitting.dense import gaussian_fit
from bayeslin._fitting.glm.census import Census
from bayeslin._fitting.glm.rounds import SMALL_MOVE, Sums, remaining
from bayeslin._fitting.model import Model
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.family import Likelihood
from bayeslin._results.fit import Fit
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import MomentsOf, Parts, Statistic

_STEADY_WEIGHTS = 0.05  # a smaller change in their logarithm shows that no feature runs away
_MANY_ROWS = 50_000  # beside so many, a learned prior hardly changes between rounds


@dataclass
class WorkingMoments(Statistic[Parts]):
    round: tuple[tuple[str, int, float, float], float, bool]
    function: _core.LinearFunction | None
    precise: bool

    def of(self, chunk: Chunk) -> Parts:
        outcome = chunk.outcome()
        moments, sums = _core.working_moments(self.round, outcome, self.function, self.precise)
        return Parts((moments, Sums._make(sums)))

    def work(self, chunk: Chunk) -> float:
        return MomentsOf(self.precise).work(chunk)


def constant_function(width: int, level: float) -> _core.LinearFunction:
    return _core.LinearFunction(np.zeros(width), np.zeros((width, 1)), np.array([level]))


class DenseRounds:
    """`start` is a fit to begin from, or True to begin from each row's own y."""

    def __init__(
        self,
        model: Model,
        source: Source,
        census: Census,
        level: float,
        start: _core.Posterior | bool,
    ) -> None:
        self._model, self._source, self._mean = model, source, census.mean
        self._schema: Schema = census.schema
        self._precise, self._has_many_rows = source.starts_precise, census.totals.rows > _MANY_ROWS
        self._before = constant_function(census.schema.features.width, level)
        self._point = None if start else self._before
        self._target, self._share = None if isinstance(start, bool) else start, 1.0
        if self._target:
            self._point = _core.stepped(self._before, self._target, 1)
        self._lengths: list[float] = []
        self._moments: list[_core.Moments] = []
        self.sums: Sums | None = None
        self.is_newton = False

    def solve(self, likelihood: Likelihood, priors: _core.Priors, *, expected: bool) -> None:
        round, self.sums = (likelihood.core, self._mean, expected), None
        moments, self.sums = self._source.reduce(WorkingMoments(round, self._point, self._precise))
        self._moments = [*self._moments[-1:], moments]
        (self.posterior,) = _core.fit_dense(moments, self._model.has_intercept, [priors])

    def advance(self) -> float:
        self._target, self._share, self.is_newton = self.posterior, 1.0, self._point is not None
        length = _core.step_length(self._point, self.posterior) if self._point else math.inf
        self._before = self._point or self._before
        self._point = _core.stepped(self._before, self.posterior, 1)
        if self._precise or not self.posterior.accuracy.wants_more_digits or length > 1:
            self._lengths.append(length)
        else:
            self._precise, self._lengths = True, [math.inf]
        return length

    def retreat(self, share: float) -> None:
        if not self._target:
            raise ValueError("the offset puts some rows outside the range of the link")
        self._share *= share
        self._point, self._lengths = _core.stepped(self._before, self._target, self._share), []

    def has_settled(self, tolerance: float) -> bool:
        lengths = [length for length in self._lengths[-2:] if length < math.inf]
        if not lengths or self._lengths[-1] == math.inf:
            return False
        if lengths[-1] < tolerance:
            return True
        assert self.sums
        return (
            remaining(lengths, 2 if self._has_many_rows else 1) < tolerance
            and self.sums.largest_move < SMALL_MOVE
            and _core.weight_change(*self._moments) < _STEADY_WEIGHTS
        )

    def fit(self) -> Fit:
        estimate = DenseEstimate([self.posterior])
        return gaussian_fit(self._model, self._schema, estimate, self._moments[-1])
