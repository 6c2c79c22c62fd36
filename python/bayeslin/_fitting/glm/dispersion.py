"""`noise="auto"` for a family: check that the rows vary as it says, and follow them if not."""

from functools import partial

import numpy as np

from bayeslin import _core
from bayeslin._columns.chunks import array_rows
from bayeslin._fitting.glm.sampled import SampledRows
from bayeslin._fitting.residuals import rows_to_check, rows_to_keep, sampled_errors
from bayeslin._results.family import BINOMIAL, GAMMA
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._scan.source import Source

_FEWEST_SPARE = 5
_ROWS_FOR_SANDWICH = 60  # with fewer to spare, one factor widens all the errors alike
_MOST_LEVERAGE = 0.99


def with_checked_dispersion(source: Source, fit: Fit, pearson: float) -> Fit:
    """`pearson` is the sum of the squares of Pearson's residuals over all the rows."""
    family, estimate = fit.family, fit.dense
    assert family
    are_exposures = _has_exposures(source, fit)
    n_rows = source.weights.rows if source.weights and are_exposures else family.observed.rows
    likelihood, spare = family.likelihood, n_rows - estimate.spent()
    if spare < _FEWEST_SPARE:
        return fit
    checked = partial(_Check, source, fit, spare_share=spare / n_rows, are_exposures=are_exposures)
    mean_square = pearson / spare / likelihood.dispersion
    if estimate.role:  # effects that follow a few small counts leave less than their share
        mean_square = max(mean_square, 1.0)
    agrees = fit._replace(family=family._replace(excess=(1.0, 0.0)))
    if not 0 < mean_square < np.inf or not checked(mean_square, first=True).departs:
        return agrees
    if not (check := checked(mean_square, first=False)).departs:
        return agrees
    # The variation between groups is learned, and so must not be widened with the rest.
    factor = 1.0 if isinstance(estimate, MixedEstimate) else mean_square
    (part,) = estimate.posteriors
    if not isinstance(estimate, MixedEstimate):
        part = _core.finished_fit(part, likelihood.dispersion * factor, spare, part.log_evidence)
    if spare >= _ROWS_FOR_SANDWICH or isinstance(estimate, MixedEstimate):
        part = check.robust(part, factor)
    family = family._replace(excess=check.excess, mean_square=mean_square)
    return fit.with_robust_errors(estimate.with_posteriors([part]), None)._replace(family=family)


def _has_exposures(source: Source, fit: Fit) -> bool:
    """Say whether whole weights are exposures. They are if y has fractions, and so is a rate."""
    if not (source.weights and source.weights.is_ambiguous) or fit.likelihood.learns_dispersion:
        return False
    y = source.sample(rows_to_check, fit.schema.features).chunk.y.to_array()
    return bool((y != np.round(y)).any())


class _Check:
    """A `first` look is at fewer rows, and takes every leverage for the same."""

    def __init__(
        self,
        source: Source,
        fit: Fit,
        mean_square: float,
        *,
        first: bool,
        spare_share: float,
        are_exposures: bool,
    ) -> None:
        assert fit.family
        self._estimate, likelihood = fit.dense, fit.family.likelihood
        self._counts_events = likelihood.name != GAMMA
        size = rows_to_check if first else rows_to_keep
        self._rows = rows = SampledRows(fit, source.sample(size, fit.schema.features))
        _, self._residuals, self._weights = rows.terms(likelihood)
        frequencies, self._counts, exposures = rows.frequencies, rows.chunk.weight, None
        if are_exposures:
            exposures, frequencies = np.maximum(frequencies, 1), np.sign(frequencies)
            self._residuals = self._residuals * exposures**0.5
            self._weights = self._weights * exposures
            self._counts = array_rows(frequencies, "sample_weight")
        squares = self._residuals**2 / likelihood.dispersion
        if first:
            squares /= spare_share
        else:
            self._stds = fit.dense.predict(rows.query, False).std[:, 0]
            leverages = self._weights * self._stds**2 / likelihood.dispersion
            squares /= 1 - np.minimum(leverages, _MOST_LEVERAGE)
        trials = rows.chunk.numbers("trials") if exposures is None else exposures
        if likelihood.name != BINOMIAL:
            self._sizes = likelihood.means(rows.eta) * (1 if exposures is None else exposures)
        else:
            self._sizes = np.zeros(len(squares)) if trials is None else trials - 1.0
        self.departs, *excess = _core.dispersion_of(
            squares, self._sizes, rows.eta, frequencies, mean_square
        )
        self.excess = excess[0], excess[1]

    def robust(self, part: _core.Posterior, factor: float) -> _core.Posterior:
        """Return the posterior with a sandwich. Its noise is `factor` times the family's."""
        rows, scales = self._rows, np.clip(self._weights**-0.5, *_core.scale_limits)
        modelled = self.excess[0] + self.excess[1] * self._sizes
        # Where the rows hold few events, η is uncertain, and their own residuals show too little.
        trust = 1 / (1 + self._stds**2) if self._counts_events else 1.0
        squares = trust * self._residuals**2 + (1 - trust) * modelled * part.noise_variance / factor
        targets = array_rows(rows.linear + np.sqrt(squares) * scales, "y")
        data = _core.Data(rows.chunk.x, targets, self._counts)
        data = data.scaled(array_rows(scales, "noise_scale"))
        residuals = _core.Residuals(
            data, rows.linear, self._stds * factor**0.5, part.noise_variance
        )
        return sampled_errors(
            self._estimate, part, data, rows.query.codes, residuals, modelled / factor, rows.share
        )
