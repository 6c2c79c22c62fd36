"""The rounds of a model with absorbed factors or group terms. Each runs the Gaussian solver."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.rules import STRICT
from bayeslin._columns.schema import FeatureSet
from bayeslin._fitting.families.family import WorkingRows
from bayeslin._fitting.glm.census import Census, Rows
from bayeslin._fitting.glm.rounds import Sums, remaining
from bayeslin._fitting.model import Model, Solved, Working
from bayeslin._results.estimates import DenseEstimate, Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.family import Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._scan.source import Source

_STEADY_LEVELS = 0.1  # after a move of η by this much, the next is some hundred times smaller
_RUNAWAY_STEP = 1e4  # times the tolerance: the deviance that such effects may yet gain


class _Fitted:
    """An estimate's η, and for group terms the variance and the skew of each row's effects."""

    def __init__(self, estimate: DenseEstimate, features: FeatureSet, held: Chunk | None) -> None:
        self._estimate, self._features = estimate, features
        self._of_held = self._work_out(held) if held else None  # so it is worked out only once

    def of(self, chunk: Chunk) -> Floats:
        return self._work_out(chunk) if self._of_held is None else self._of_held

    def _work_out(self, chunk: Chunk) -> Floats:
        estimate = self._estimate
        assert estimate.role
        codes = factor_codes(chunk, estimate.role, estimate.factors)
        rows = chunk.with_features(self._features)
        if isinstance(estimate, MixedEstimate):
            return estimate.core.conditional(rows.x, codes)[:, :3]
        return np.nan_to_num(estimate.means(Query(rows, codes, STRICT)), copy=False)


class _Point(NamedTuple):
    """Every row's η, as a constant and a weighted sum of some fits."""

    constant: float
    fits: Sequence[tuple[float, _Fitted]] = ()

    def columns(self, chunk: Chunk) -> Floats:
        if not self.fits:
            return np.full((chunk.n_rows, 1), self.constant)
        if len(self.fits) == 1 and self.fits[0][0] == 1:
            return self.fits[0][1].of(chunk)
        total: Any = sum(share * fit.of(chunk) for share, fit in self.fits)
        total[:, 0] += self.constant
        return total

    def towards(self, other: "_Point", share: float) -> "_Point":
        weights = {fit: (1 - share) * weight for weight, fit in self.fits}
        for weight, fit in other.fits:
            weights[fit] = weights.get(fit, 0) + share * weight
        fits = [(weight, fit) for fit, weight in weights.items()]
        return _Point((1 - share) * self.constant + share * other.constant, fits)


class PointWeights:
    """The working rows at a point. Those of rows in memory are worked out only once."""

    def __init__(
        self,
        round: tuple[tuple[str, int, float, float], float, bool],
        points: tuple[_Point | None, _Point | None],
        used: Rows | None,
        *,
        is_held: bool,
    ) -> None:
        self._round, self._points, self._used = round, points, used
        self._known: dict[FeatureSet, Any] | None = {} if is_held else None

    def rows(self, chunk: Chunk) -> tuple[_core.Data, Sums]:
        features = chunk.schema.features
        if self._known is None:
            return self._work_out(chunk)
        if features not in self._known:
            self._known[features] = self._work_out(chunk)
        return self._known[features]

    def _work_out(self, chunk: Chunk) -> tuple[_core.Data, Sums]:
        now, before = (point and point.columns(chunk) for point in self._points)
        eta, variances, skews = [*(() if now is None else now.T), None, None, None][:3]
        outcome = (self._used(chunk) if self._used else chunk).outcome()
        earlier = None if before is None else before[:, 0]
        data, sums = _core.working_rows(self._round, outcome, eta, earlier, variances, skews)
        return data, Sums._make(sums)


def weights_at(fit: Fit, likelihood: Likelihood, used: Rows | None) -> PointWeights:
    """Return Fisher's weights at any fit that has no group terms."""
    point = _Point(0, [(1, _AnyFitted(fit.dense, fit.schema.features, None))])
    return PointWeights((likelihood.core, 0.0, True), (point, None), used, is_held=False)


class _AnyFitted(_Fitted):
    def _work_out(self, chunk: Chunk) -> Floats:
        if self._estimate.role:
            return super()._work_out(chunk)[:, :1]
        return self._estimate.means(Query(chunk.with_features(self._features), (), STRICT))


class LevelRounds:
    """With `from_y`, the first round begins from each row's own y, and not from the `level`."""

    def __init__(
        self,
        model: Model,
        solver: Callable[[Model, Source], Solved],
        source: Source,
        census: Census,
        used: Rows | None,
        level: float,
        *,
        from_y: bool,
    ) -> None:
        self._model, self._solver, self._used = model, solver, used
        self._held, self._mean, self._schema = source.chunk, census.mean, census.schema
        self._rows = WorkingRows(source, census.schema, 0, precise=source.precise)
        self._before = _Point(level)
        self._point = None if from_y else self._before
        self._line: _core.LinearFunction | None = None
        self._roots: list[Floats] = []
        self._lengths: list[float] = []
        self.is_newton = False

    @property
    def sums(self) -> Sums | None:
        sums: Sums | None = self._rows.sums
        return sums

    def solve(self, likelihood: Likelihood, priors: _core.Priors, *, expected: bool) -> None:
        has_step = bool(self._point and self._point.fits)
        points = self._point, self._before if has_step else None
        round, self._dispersion = (likelihood.core, self._mean, expected), likelihood.dispersion
        self._rows.sums = None
        self._rows.weighing = PointWeights(round, points, self._used, is_held=bool(self._held))
        working = Working(self._schema, has_shift=has_step, roots=self._roots)
        model = self._model._replace(round_priors=priors, working=working)
        self.solved = self._solver(model, self._rows)

    @property
    def posterior(self) -> _core.Posterior:
        return self.solved.fit.estimate.posteriors[0]

    def advance(self) -> float:
        fit, sums = self.solved.fit, self.sums
        assert sums
        length = _core.step_length(self._line, self.posterior) if self._line else math.inf
        if isinstance(fit.estimate, MixedEstimate):
            self._roots = [root for _, _, root in fit.estimate.core.factors()]
        if self.is_newton:
            # The effects' step shows only in the next round, which is too late for absorbed ones.
            of_all = math.sqrt(abs(sums.step) / self._dispersion)
            self._lengths.append(of_all if self._roots or not len(self.posterior.coef) else length)
        self._line = _core.stepped(None, self.posterior, 1)
        self._before, self.is_newton = self._point or self._before, self._point is not None
        self._point = _Point(0, [(1, _Fitted(fit.dense, fit.schema.features, self._held))])
        return max(self._lengths[-1:] or [length])

    def retreat(self, share: float) -> None:
        if not (self._point and self._point.fits):
            raise ValueError("the offset puts some rows outside the range of the link")
        self._point, self._line, self._lengths = self._before.towards(self._point, share), None, []

    def has_settled(self, tolerance: float) -> bool:
        sums, lengths = self.sums, self._lengths
        assert sums
        if not lengths or min(lengths[-1], remaining(lengths, 1)) >= tolerance:
            return False
        # Absorbed effects that together separate a few rows never settle. They move no coefficient.
        is_still = len(self.posterior.coef) and not self._roots and lengths[-1] < tolerance**2
        allowed = (_RUNAWAY_STEP * tolerance if is_still else tolerance**2) * self._dispersion
        return sums.largest_move < _STEADY_LEVELS or abs(sums.step) < allowed

    def fit(self) -> Fit:
        return self.solved.fit
