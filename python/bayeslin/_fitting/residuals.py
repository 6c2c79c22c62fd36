"""`noise="auto"`: check a Gaussian fit's residuals on a sample, and follow them if they depart."""

from collections.abc import Sequence

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.keys import Codes
from bayeslin._columns.weights import SAMPLING
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.estimates import DenseEstimate, Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.noise import NoiseModel
from bayeslin._scan.samples import Sample
from bayeslin._scan.source import Source

# The fewest and the most rows of a sample, and between those, the numbers that it may hold.
_TO_CHECK = 2**12, 2**13, 2**17
_TO_KEEP = 2**13, 2**16, 2**18  # with the fewest, an interval's coverage has an error of 0.3%
_ROWS_A_COLUMN = 10

# The fewest rows beyond the parameters, and the least share of them, that a remedy needs.
# With an effect for each level, the residuals within a level say less than their number.
_ENOUGH_PLAIN, _ENOUGH_WITH_LEVELS = (40, 2 / 3), (200, 1 / 4)
_SMALL_LEVERAGE = 0.01
_MANY_LEVELS = 30  # more than a shape along the means can tell apart


def _rows_within(limits: tuple[int, int, int], width: int) -> int:
    fewest, most, cells = limits
    return max(fewest, min(most, cells // (width + 1)))


def rows_to_check(chunk: Chunk) -> int:
    return _rows_within(_TO_CHECK, chunk.schema.features.n_numbers)


def rows_to_keep(chunk: Chunk) -> int:
    """Return the size of the sample from which a remedy is estimated."""
    width = chunk.schema.features.n_numbers
    return max(_rows_within(_TO_KEEP, width), _ROWS_A_COLUMN * width)


def with_checked_noise(source: Source, fit: Fit) -> Fit:
    """Give robust errors and a shape of the noise to each target that needs them.

    Unequal sampling weights need robust errors whatever the residuals are like.
    """
    estimate, features = fit.dense, fit.schema.features
    spare = [_spare_share(estimate, part) for part in estimate.posteriors]
    if not any(spare):
        return fit
    # A first look takes every leverage for zero, and so costs little more than a prediction.
    rows = _SampledRows(fit, source.sample(rows_to_check, features), leverages=False)
    effect = source.weights.design_effect if source.weights else 1.0
    suspects = [t for t, share in enumerate(spare) if share and rows.depart(t, share / effect)]
    shapes: list[_core.ResidualShape | None] = [None] * len(spare)
    if suspects or effect > 1:
        rows = _SampledRows(fit, source.sample(rows_to_keep, features), leverages=True)
        parts = list(estimate.posteriors)
        for t in suspects:
            if spare[t] > 1 - _SMALL_LEVERAGE or rows.depart(t, spare[t] / effect):
                shapes[t], parts[t] = rows.remedy(t)
        for t, share in enumerate(spare):
            if share and effect > 1 and not shapes[t]:
                parts[t] = rows.errors_of_weights(t)
        if any(shapes) or effect > 1:
            fit = fit.with_robust_errors(estimate.with_posteriors(parts), None)
    return fit._replace(noise=NoiseModel(shapes=shapes))


def with_sampling_errors(source: Source, fit: Fit) -> Fit:
    """Give robust errors to a fit whose sampling weights are unequal, and check nothing."""
    estimate, parts = fit.dense, fit.dense.posteriors
    if not (source.weights and source.weights.design_effect > 1):
        return fit
    if not all(_spare_share(estimate, part) for part in parts):
        return fit
    rows = _SampledRows(fit, source.sample(rows_to_keep, fit.schema.features), leverages=True)
    robust = [rows.remedy(t)[1] for t in range(len(parts))]
    return fit.with_robust_errors(estimate.with_posteriors(robust), None)


def sampled_errors(
    estimate: DenseEstimate,
    part: _core.Posterior,
    sample: _core.Data,
    codes: Sequence[Codes],
    residuals: _core.Residuals,
    variances: Floats,
    share: float,
) -> _core.Posterior:
    """Return a posterior of the estimate with a sandwich, from a sample of this share of rows."""
    absorbed = estimate.absorbed.core if isinstance(estimate, AbsorbedEstimate) else None
    mixed = estimate.core if isinstance(estimate, MixedEstimate) else None
    return _core.with_sampled_errors(
        part, absorbed, mixed, sample, codes, residuals, variances, share
    )


def _spare_share(estimate: DenseEstimate, part: _core.Posterior) -> float:
    """Return the share of the rows that the parameters leave, or 0 for no check."""
    n_rows = part.weight
    if not (part.learns_noise and part.accuracy.trusts_noise) or len(part.coef) >= n_rows:
        return 0
    spare = n_rows - estimate.spent() if isinstance(estimate, MixedEstimate) else part.dof
    fewest, least_share = _ENOUGH_WITH_LEVELS if estimate.role else _ENOUGH_PLAIN
    return spare / n_rows if spare >= max(fewest, least_share * n_rows) else 0


class _SampledRows:
    """A sample of a fit's rows, with the fit's forecasts of them."""

    def __init__(self, fit: Fit, sample: Sample, *, leverages: bool) -> None:
        self._estimate = estimate = fit.dense
        self._chunk, self._share = sample.chunk, sample.share
        role = estimate.role
        self._codes = factor_codes(sample.chunk, role, estimate.factors) if role else ()
        query = Query(sample.chunk, self._codes, fit.rules)
        if leverages:
            self._means, self._deviations, _ = estimate.predict(query, include_noise=False)
        else:
            self._means = estimate.means(query)
            self._deviations = self._means[:0]

    def _residuals(self, t: int, data: _core.Data) -> _core.Residuals:
        noise = self._estimate.posteriors[t].noise_variance
        return _core.Residuals(data.of_target(t), self._means[:, t], self._deviations[:, t], noise)

    def _draws(self) -> _core.Data:
        """Return the rows as a sandwich takes them, with sampling weights as noise scales.

        The sums are the same, but each row then counts once, and its score has its whole weight.
        """
        chunk = self._chunk
        if chunk.weighting.kind != SAMPLING or not (weights := chunk.weight):
            return chunk.data
        scales = weights.to_array() ** -0.5 * (chunk.scales.to_array() if chunk.scales else 1)
        bounded = array_rows(np.clip(scales, *_core.scale_limits), "noise_scale")
        return _core.Data(chunk.x, chunk.y, None).scaled(bounded)

    def depart(self, t: int, spare_share: float) -> bool:
        rows, line = self._chunk.x, self._means[:, t]
        if self._estimate.role:  # a level's effect follows its own residuals, so it is left out
            line = _core.predict_means([self._estimate.posteriors[t]], rows)[:, 0]
        return self._residuals(t, self._chunk.data).depart(rows, line, spare_share)

    def remedy(self, t: int) -> tuple[_core.ResidualShape, _core.Posterior]:
        """Return the shape of one target's noise, and its posterior with robust errors."""
        estimate, chunk = self._estimate, self._chunk
        of_errors, of_shape = self._residuals(t, self._draws()), self._residuals(t, chunk.data)
        if max(map(len, estimate.factors.values()), default=0) >= _MANY_LEVELS:
            of_shape.leave_out_of_levels(self._shares_beside_levels(t))
        else:
            of_shape.remove_trend()
        shape = _core.ResidualShape(chunk.x, of_shape)
        return shape, self._robust(t, of_errors, shape.variances(chunk.x, of_errors))

    def errors_of_weights(self, t: int) -> _core.Posterior:
        """Return the robust posterior of a target whose noise was found to be constant."""
        return self._robust(t, self._residuals(t, self._draws()), np.ones(self._chunk.n_rows))

    def _robust(self, t: int, residuals: _core.Residuals, variances: Floats) -> _core.Posterior:
        part, rows = self._estimate.posteriors[t], self._chunk.data
        return sampled_errors(
            self._estimate, part, rows, self._codes, residuals, variances, self._share
        )

    def _shares_beside_levels(self, t: int) -> Floats:
        """Absorbed levels are not shrunk, so beside them the slopes' share does not matter."""
        if not isinstance(self._estimate, MixedEstimate):
            return np.zeros(self._chunk.n_rows)
        _, stds = _core.predict_means_and_stds(self._estimate.posteriors, self._chunk.x, False)
        return stds[:, t] / np.maximum(self._deviations[:, t], np.finfo(float).tiny)
