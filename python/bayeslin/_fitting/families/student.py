"""Student-t noise. A row weighs less the further it lies from the fit."""

from typing import Any, NamedTuple

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._fitting.families.family import Stage
from bayeslin._results.estimates import Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate

_FEWEST_DOF = 5  # that the noise's shape can be judged from
# For each stage: the most rounds, and the step in standard errors below which it has settled.
_ROUNDS = {Stage.ALL: (300, 1e-4), Stage.SAMPLE: (300, 0.1), Stage.REST: (40, 0.2)}


class _StudentWeights(NamedTuple):
    core: _core.StudentFamily
    fits: tuple[Fit, Fit] | None  # this round's and the last, if the model has effects by level

    def rows(self, chunk: Chunk) -> tuple[_core.Data, _core.StudentSums]:
        assert self.fits
        return self.core.working(chunk.data, *(_fitted(fit, chunk) for fit in self.fits))

    def moments(self, data: _core.Data, precise: bool) -> tuple[_core.Moments, _core.StudentSums]:
        return self.core.working_moments(data, precise)


def _fitted(fit: Fit, chunk: Chunk) -> Floats:
    estimate = fit.estimate
    assert estimate.role
    codes = factor_codes(chunk, estimate.role, estimate.factors)
    return estimate.means(Query(chunk.with_features(fit.schema.features), codes, fit.rules))[:, 0]


class Student:
    takes_levels = True
    takes_robust_errors = False

    def __init__(self, gaussian: Fit, sample: _core.Data | None) -> None:
        (part,) = gaussian.estimate.posteriors
        self._core = _core.StudentFamily(part)
        self._has_enough_rows = part.dof >= _FEWEST_DOF
        self._learns_scale, self._is_scaled = part.learns_noise, gaussian.is_scaled
        self._fits = (gaussian, gaussian) if gaussian.estimate.role else None

    def most_rounds(self, stage: Stage) -> int:
        return _ROUNDS[stage][0] if self._has_enough_rows else 0

    def weights(self) -> _StudentWeights:
        return _StudentWeights(self._core, self._fits)

    def noise_variance(self) -> float:
        return self._core.variance

    def step(self, sums: Any, fit: Fit, stage: Stage) -> bool:
        if self._fits:
            self._fits = fit, self._fits[0]
        dense = fit.dense
        length = self._core.step(sums, dense.posteriors[0], dense.spent(), not self._fits)
        return length < _ROUNDS[stage][1]

    def finish(self, fit: Fit, is_settled: bool) -> tuple[Fit, _core.Noise]:
        core, noise = self._core, self._core.noise()
        if not self._has_enough_rows:
            return fit, noise
        has_no_scale = core.has_collapsed and noise.scale > 1e3 * core.variance**0.5
        if not (is_settled or has_no_scale):
            raise ValueError(
                'the fit under noise="student" had not settled when it stopped. The rows may '
                "follow more than one line: look at them with diagnose and plot.residuals"
            )
        estimate = fit.dense
        if isinstance(estimate, MixedEstimate):
            finished = estimate.core.of_family(
                self._learns_scale, self._is_scaled, core.evidence_change
            )
            return fit._replace(estimate=estimate.with_core(finished)), noise
        parts = [core.finished(estimate.posteriors[0])]
        return fit._replace(estimate=estimate.with_posteriors(parts)), noise
