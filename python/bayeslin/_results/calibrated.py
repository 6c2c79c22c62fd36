"""Conformal intervals, which come from a fit's errors on rows that it had not seen."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.keys import UNSEEN
from bayeslin._results.estimates import Query
from bayeslin._results.fit import Fit, RoleArguments
from bayeslin._results.forecast import Forecast, without_std
from bayeslin._results.intervals import interval


@lru_cache(maxsize=16)  # they cost far more than a row's interval
def _ends(calibration: _core.Calibration, smoother: _core.Posterior | None, level: float) -> Floats:
    """Ranks take the errors for independent. A ratio of t quantiles makes up for that."""
    from scipy.special import stdtrit

    ends = calibration.ends(level)
    if smoother:
        n, tail = max(smoother.weight, 1), (1 - level) / 2
        ends[:, 1:] *= stdtrit(_core.independent_errors(smoother), tail) / stdtrit(n, tail)
    return ends


def _for_new_levels(fit: Fit, query: Query, means: Floats, level: float) -> Floats:
    """Return the half-widths that a new group adds, as the errors were those of known groups."""
    is_new = np.any([codes == UNSEEN for codes in query.codes], axis=0)
    if not is_new.any():
        return np.zeros(means.shape)
    _, stds, dof = fit.estimate.predict(query, include_noise=False)
    return np.where(is_new[:, np.newaxis], interval(np.zeros(stds.shape), stds, dof, level)[1], 0)


class ConformalIntervals(NamedTuple):
    smoother: Fit | None  # it has the fit's leverages, unless the errors came from folds
    calibrations: Sequence[_core.Calibration]  # one for each target
    is_scaled: bool

    def note(self) -> str:
        count, how = (
            self.calibrations[0].weight,
            "leave-one-out" if self.smoother else "cross-validated",
        )
        return f"Forecasts have conformal intervals, from {count:,.0f} {how} errors."

    def forecast(
        self, fit: Fit, X: object, level: float, roles: RoleArguments, owner: str
    ) -> Forecast:
        level, query = number(level, "level", above=0, below=1), fit.read(X, roles, owner)
        fit.require_scales(chunk := query.chunk)
        whole = fit.means(query)
        means = whole if chunk.kept is None else whole[chunk.kept]
        ends, extra = np.full((2, *means.shape), np.nan), _for_new_levels(fit, query, means, level)
        if self.smoother:
            smoother, parts = self.smoother.under(fit.rules), self.smoother.estimate.posteriors
            # The smoother has its own stand-in for a new level, so it reads the rows for itself.
            query = smoother.read(X, roles, owner)
            query = query._replace(chunk=query.chunk.without_gaps())
            stds = smoother.predictive(query, include_noise=True).std
            with np.errstate(invalid="ignore"):
                spreads = stds / np.sqrt([part.noise_variance for part in parts])
            for t, calibration in enumerate(self.calibrations):
                scores, rows = _ends(calibration, parts[t], level), query.chunk.x
                found = calibration.interval(rows, means[:, t], spreads[:, t], extra[:, t], scores)
                ends[..., t] = found.T
        else:
            has_mean = ~np.isnan(means[:, 0])
            scales = chunk.scales.to_array()[:, 0] if chunk.scales else np.ones(len(means))
            for t, calibration in enumerate(self.calibrations):
                mean, scores = means[has_mean, t], _ends(calibration, None, level)
                rows, spreads = array_rows(mean, "X"), scales[has_mean]
                found = calibration.interval(rows, mean, spreads, extra[has_mean, t], scores)
                ends[:, has_mean, t] = found.T
        lower, upper = (fit.by_row(chunk.with_gaps(end)) for end in ends)
        return without_std(fit.by_row(whole), (lower, upper), level)
