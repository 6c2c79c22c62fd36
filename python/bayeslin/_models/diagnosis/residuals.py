"""A model's residuals on some rows, with all that a test or a picture needs beside them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.roles import has_columns
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.values import Columns
from bayeslin._results.fit import Fit, RoleArguments


class Residuals(NamedTuple):
    """The residuals of the rows that have no missing value."""

    fit: Fit
    chunk: Chunk
    groups: Columns
    means: Floats
    values: Floats
    scales: Floats  # how the noise differs between the rows, according to the model
    lower: Floats | None
    upper: Floats | None

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        kept = self.chunk.kept
        return np.arange(len(self.means)) if kept is None else kept.nonzero()[0]

    @property
    def is_inside(self) -> NDArray[np.bool_] | None:
        if self.lower is None or self.upper is None:
            return None
        y = self.chunk.y.to_array()[:, 0]
        return (self.lower <= y) & (y <= self.upper)


def residuals_of(
    fit: Fit, X: Any, y: Any, groups: object, noise_scale: object, level: float
) -> Residuals:
    schema = fit.schema
    if schema.n_targets > 1:
        raise ValueError(
            f"this takes one target, but the model has {schema.n_targets}. Fit each alone, which "
            "gives the same answers"
        )
    chunk = read_chunk(
        X,
        y,
        None,
        schema.with_features(_with_all_levels(schema.features)),
        may_grow=True,
        sparse="csr",
        rules=fit.rules,
        groups=groups,
        noise_scale=noise_scale,
    )
    chunk.data.check()
    kept = slice(None) if chunk.kept is None else chunk.kept
    roles, lower, upper = roles_for(fit, X, groups, noise_scale), None, None
    if fit.has_intervals:
        forecast = fit.forecast(X, level, True, roles, "the model")
        means, lower, upper = (
            np.ravel(values)[kept] for values in (forecast.mean, forecast.lower, forecast.upper)
        )
    else:
        means = fit.means(fit.read(X, roles, "the model"))[kept, 0]
    if np.isnan(means).any():
        raise ValueError(
            "the fit cannot determine the forecast of some of these rows, so they have no "
            "residuals. Leave out those for which predict gives NaN"
        )
    scales = chunk.scales.to_array()[:, 0] if chunk.scales else np.ones(len(means))
    if fit.estimate.posteriors and not fit.intervals:
        query = fit.read(X, roles, "the model")
        noise = query.chunk.with_gaps(fit.unchecked().noise_stds(query))[kept, 0]
        scales = noise / noise.mean() if noise.size and np.isfinite(noise).all() else scales
    of_groups = chunk.roles.columns.get("groups", {})
    values = chunk.y.to_array()[:, 0] - means
    return Residuals(fit, chunk, of_groups, means, values, scales, lower, upper)


def _with_all_levels(features: FeatureSet) -> FeatureSet:
    if not features.baselines:
        return features
    return features.with_columns(column._replace(drops_first=False) for column in features.columns)


def roles_for(fit: Fit, X: Any, groups: object, noise_scale: object) -> RoleArguments:
    """Return the roles that the fit forecasts these rows with.

    `groups` gives the levels of the fit's factors, unless X has the columns that they came from.
    """
    roles = {"noise_scale": noise_scale if fit.takes("noise_scale") else None}
    if not ((role := fit.estimate.role) and (names := fit.key_columns)):
        return roles
    if has_columns(X, names) and {*names}.isdisjoint(fit.schema.features.names):
        return roles
    if groups is None and role == "absorb":
        hint = "" if role in names else f", or X must have the columns {names}"
        raise ValueError(f"the model has absorbed factors, so groups must give their levels{hint}")
    return roles | {role: groups}
