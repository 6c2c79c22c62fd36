"""The first pass of a family's fit. It checks each y, and finds where the fit should start."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema
from bayeslin._columns.weights import Weighting
from bayeslin._results.family import BINOMIAL, Likelihood, Observed
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Statistic

Rows = Callable[[Chunk], Chunk]  # gives some of a chunk's rows no weight


class Totals(NamedTuple):
    """As the core's OutcomeCensus. Each is a sum over the rows, by their weights."""

    rows: float
    trials: float
    total: float
    above_zero: float
    below_one: float
    not_binary: float
    least_loss: float
    best_log_likelihood: float


class Census(NamedTuple):
    schema: Schema
    totals: Totals
    # The logarithm of the sum of exp(offset), or for a binomial the sum of the offsets.
    offsets: float
    is_binomial: bool

    def merged(self, other: "Census") -> "Census":
        totals = Totals(*np.add(self.totals, other.totals).tolist())
        add = np.add if self.is_binomial else np.logaddexp
        offsets = float(add(self.offsets, other.offsets))
        return Census(self.schema.joined(other.schema), totals, offsets, self.is_binomial)

    def reweighted(self, weighting: Weighting) -> "Census":
        factor = weighting.factor
        offsets = self.offsets * factor if self.is_binomial else self.offsets + math.log(factor)
        return self._replace(totals=Totals(*(factor * t for t in self.totals)), offsets=offsets)

    @property
    def mean(self) -> float:
        """That of y for one trial, kept off the ends of its range."""
        _, trials, total, *_ = self.totals
        if total == 0 or (self.is_binomial and total == trials):
            return (total + 0.5) / (trials + 1)
        return total / trials

    @property
    def events(self) -> float:
        """The number of rows with the rarer kind of outcome."""
        totals = self.totals
        return min(totals.above_zero, totals.below_one) if self.is_binomial else totals.above_zero

    @property
    def observed(self) -> Observed:
        return Observed(*self.totals[:3])

    def constant(self, likelihood: Likelihood) -> float:
        """Return about the η that fits best with no features, less the offset."""
        linear, rows = float(likelihood.linear(np.array([self.mean]))[0]), self.totals.rows
        if likelihood.link == "inverse":
            return linear
        return linear - (self.offsets / rows if self.is_binomial else self.offsets - math.log(rows))

    def require_events(self, likelihood: Likelihood) -> None:
        """A flat prior on the intercept needs both kinds of outcome."""
        if not self.events:
            what = "one class" if self.is_binomial else "zeros"
            raise ValueError(
                f"y holds only {what}, so there is nothing to tell apart. A {likelihood.name} fit "
                "needs rows with the other outcome too"
            )


class _Count(Statistic[Census]):
    def __init__(self, likelihood: Likelihood, rows: Rows | None) -> None:
        self._likelihood, self._rows = likelihood, rows

    def of(self, chunk: Chunk) -> Census:
        chunk = self._rows(chunk) if self._rows else chunk
        totals = Totals(*_core.outcome_census(self._likelihood.core, chunk.outcome()))
        is_binomial, offset = self._likelihood.name == BINOMIAL, chunk.numbers("offset")
        if not totals.rows or offset is None:
            offsets = 0.0 if is_binomial else math.log(totals.rows) if totals.rows else -math.inf
        elif is_binomial:
            offsets = float(np.sum(chunk.frequencies() * offset))
        else:
            weights = chunk.frequencies()
            largest = float(offset[weights > 0].max())
            relative = np.exp(np.minimum(offset - largest, 0))
            offsets = largest + math.log(np.sum(weights * relative))
        return Census(chunk.schema, totals, offsets, is_binomial)

    def work(self, chunk: Chunk) -> float:
        return 0


def take_census(source: Source, likelihood: Likelihood, rows: Rows | None = None) -> Census:
    if "trials" in source.roles and likelihood.name != BINOMIAL:
        raise ValueError('trials needs family="binomial". For an exposure, pass its log as offset')
    if "noise_scale" in source.roles:
        raise ValueError(
            f"the {likelihood.name} family sets each row's variance itself, so it takes no "
            "noise_scale. Use weights, trials or an offset"
        )
    # Any shape serves to check y.
    checked = likelihood if likelihood.shape else likelihood._replace(shape=1.5)
    census = source.reduce(_Count(checked, rows))
    if not census.totals.rows:
        raise ValueError("there is nothing to fit: sample_weight is zero for all rows")
    return census
