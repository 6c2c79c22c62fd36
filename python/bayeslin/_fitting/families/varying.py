"""Noise whose size changes with x. A row weighs less where the residuals are large."""

from typing import Any, NamedTuple

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._fitting.families.family import Stage
from bayeslin._results.fit import Fit

_ROUNDS = 5  # where the mean is not a line, more rounds make the intervals worse
_LEAST_MOVE = 0.1  # of the mean, in deviations of the noise: a smaller one leaves the residuals be
_FEWEST_DOF = 5  # that the noise's shape can be judged from


class _ShapeWeights(NamedTuple):
    noise: _core.Noise

    def rows(self, chunk: Chunk) -> tuple[_core.Data, None]:
        return self.noise.scaled(chunk.data), None

    def moments(self, data: _core.Data, precise: bool) -> tuple[_core.Moments, None]:
        return _core.accumulate(self.noise.scaled(data), precise), None


class Varying:
    """The shape is learned from the sample alone, and one last round weighs all the rows by it."""

    takes_levels = False
    takes_robust_errors = True

    def __init__(self, gaussian: Fit, sample: _core.Data | None) -> None:
        assert sample
        (self._part,) = gaussian.estimate.posteriors
        self._sample, self._noise, self._n_rounds = sample, _core.Noise(), 0
        self._has_enough_rows = self._part.dof >= _FEWEST_DOF
        if self._has_enough_rows:
            self._noise = self._noise.refitted(sample, self._part)

    def most_rounds(self, stage: Stage) -> int:
        return _ROUNDS if self._has_enough_rows else 0

    def weights(self) -> _ShapeWeights:
        return _ShapeWeights(self._noise)

    def noise_variance(self) -> None:
        return None

    def step(self, sums: Any, fit: Fit, stage: Stage) -> bool:
        before, self._part = self._part, fit.estimate.posteriors[0]
        self._n_rounds += 1
        if stage is Stage.REST or self._n_rounds == _ROUNDS:
            return True
        if self._noise.move(self._sample, before, self._part) < _LEAST_MOVE:
            return True
        self._noise = self._noise.refitted(self._sample, self._part)
        return False

    def finish(self, fit: Fit, is_settled: bool) -> tuple[Fit, _core.Noise]:
        return fit, self._noise.measured(self._sample, fit.estimate.posteriors[0])
