"""What the loop asks of a family, and the rows as a family weighs them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, Part, Parts, Statistic


class Stage(Enum):
    """Which rows the rounds run on. Many rows are first approached by way of a sample."""

    ALL = "all the rows, from the Gaussian fit"
    SAMPLE = "a sample of the rows"
    REST = "all the rows, from the fit of a sample"


class RowWeights(Protocol):
    """The working weights of one round. They travel to a cluster's workers.

    Each method also returns the family's sums over the rows, which merge, or None.
    """

    def rows(self, chunk: Chunk) -> tuple[_core.Data, Any]:
        """Return the rows under their working weights."""


class Weights(RowWeights, Protocol):
    def moments(self, data: _core.Data, precise: bool) -> tuple[_core.Moments, Any]:
        """Return the moments of those rows, for a model with no effects by level."""


class Family(Protocol):
    """The likelihood of one target, as working weights that a Gaussian solver can take."""

    takes_levels: bool  # whether it can stand beside absorbed factors and group terms
    takes_robust_errors: bool

    def __init__(self, gaussian: Fit, sample: _core.Data | None) -> None:
        """Start from the fit under constant noise. A model with levels has no sample."""

    def most_rounds(self, stage: Stage) -> int: ...

    def weights(self) -> Weights: ...

    def noise_variance(self) -> float | None:
        """Return the variance at which to solve the working rows, or None to learn it."""

    def step(self, sums: Any, fit: Fit, stage: Stage) -> bool:
        """Take the fit of the working rows, and return whether the rounds have settled."""

    def finish(self, fit: Fit, is_settled: bool) -> tuple[Fit, _core.Noise]:
        """Return the last fit as this family's own, and its noise."""


class WorkingRows(Source):
    """One target of a source, under a family's weights. `sums` are those of the last pass."""

    weighing: Any  # RowWeights, and for `moments` they must be Weights

    def __init__(self, source: Source, schema: Schema, target: int, *, precise: bool) -> None:
        self._source, self._target = source, target
        self._schema = schema._replace(n_targets=1, is_vector=True, target_names=())
        self.roles, self.weights, self.precise = source.roles, source.weights, precise
        self.stand_in: _core.Data | None = None  # a sample of this target
        self.sums: Any = None

    def moments(self, *, precise: bool) -> NamedMoments:
        weights, target = self.weighing, self._target
        self.precise = precise  # so that later rounds start with the digits that this one needed
        if self.stand_in:
            core, self.sums = weights.moments(self.stand_in, precise)
        else:
            core, self.sums = self._source.reduce(
                Each(lambda chunk: Parts(weights.moments(chunk.data.of_target(target), precise)))
            )
        return NamedMoments(core, self._schema)

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        weighed = _Weighed(statistic, self.weighing, self._target)
        total, self.sums = self._source.total_of(weighed, features) or (None, None)
        return total

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        self._source.ordered(
            lambda chunk: use(_weighed(chunk, self.weighing, self._target)[0]), features
        )


@dataclass
class _Weighed(Statistic[Parts]):
    """A statistic of the working rows, and beside it the family's sums."""

    statistic: Statistic[Any]
    weights: RowWeights
    target: int

    def of(self, chunk: Chunk) -> Parts:
        working, sums = _weighed(chunk, self.weights, self.target)
        return Parts((self.statistic.of(working), sums))


def _weighed(chunk: Chunk, weights: RowWeights, target: int) -> tuple[Chunk, Any]:
    data, sums = weights.rows(chunk.with_data(chunk.data.of_target(target)))
    working, features = chunk.with_data(data), chunk.schema.features
    if data.x.columns > features.width:
        working.schema = chunk.schema.with_features(features.with_number("(shift)"))
    return working, sums
