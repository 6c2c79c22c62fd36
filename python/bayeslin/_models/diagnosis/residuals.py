"""A model's residuals on some rows, with all that a test or a picture needs beside them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.roles import has_columns, with_default
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.values import Columns
from bayeslin._results.family import BINOMIAL, GAMMA, POISSON, TWEEDIE
from bayeslin._results.fit import Fit, RoleArguments
from bayeslin._results.scores import deviances

_UNDETERMINED = (
    "the fit cannot determine the forecast of some of these rows, so they have no residuals. Leave "
    "out those for which predict gives NaN"
)
_LEAST_SCALE = 1e-30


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
    trials: Floats | None = None

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        kept = self.chunk.kept
        return np.arange(len(self.means)) if kept is None else kept.nonzero()[0]

    @property
    def is_inside(self) -> NDArray[np.bool_] | None:
        if self.lower is None or self.upper is None:
            return None
        y = self.y
        return (self.lower <= y) & (y <= self.upper)

    @property
    def y(self) -> Floats:
        return self.chunk.y.to_array()[:, 0]


def suited_family(residuals: Residuals) -> str | None:
    """Name the family that the values of a Gaussian fit's target allow, if it is a bare column."""
    design, y = residuals.chunk.schema.features.design, residuals.y
    if y.min() < 0 or (design and design.parsed.targets[0].kind != COLUMN):
        return None
    if (y == np.round(y)).all():
        return BINOMIAL if y.max() == 1 else POISSON
    return GAMMA if y.min() > 0 else TWEEDIE


def residuals_of(fit: Fit, X: Any, y: Any, given: RoleArguments, level: float) -> Residuals:
    """`given` has any of groups, noise_scale, offset and trials."""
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
        groups=given.get("groups"),
        noise_scale=given.get("noise_scale"),
    )
    chunk.data.check()
    roles, lower, upper = roles_for(fit, X, given), None, None
    if not fit.is_gaussian:
        return _of_family(fit, chunk, X, roles, level)
    kept = slice(None) if chunk.kept is None else chunk.kept
    if fit.has_intervals:
        forecast = fit.forecast(X, level, True, roles, "the model")
        means, lower, upper = (
            np.ravel(values)[kept] for values in (forecast.mean, forecast.lower, forecast.upper)
        )
    else:
        means = fit.means(fit.read(X, roles, "the model"))[kept, 0]
    if np.isnan(means).any():
        raise ValueError(_UNDETERMINED)
    scales = chunk.scales.to_array()[:, 0] if chunk.scales else np.ones(len(means))
    if fit.estimate.posteriors and not fit.intervals:
        query = fit.read(X, roles, "the model")
        noise = query.chunk.with_gaps(fit.unchecked().noise_stds(query))[kept, 0]
        scales = noise / noise.mean() if noise.size and np.isfinite(noise).all() else scales
    of_groups = chunk.roles.columns.get("groups", {})
    values = chunk.y.to_array()[:, 0] - means
    return Residuals(fit, chunk, of_groups, means, values, scales, lower, upper)


def _of_family(fit: Fit, chunk: Chunk, X: Any, roles: RoleArguments, level: float) -> Residuals:
    """The scales are the family's own stds. Rows that say nothing of the fit are left out."""
    query = fit.read(X, roles, "the model")
    rows, trials = query.chunk, query.chunk.numbers("trials")
    is_used = np.ones(rows.n_rows, dtype=bool) if trials is None else trials > 0
    is_used = rows.with_gaps(is_used if query.unknown is None else is_used & ~query.unknown) == 1
    if not (are_kept := is_used[slice(None) if chunk.kept is None else chunk.kept]).all():
        is_used, table = is_used & (True if chunk.kept is None else chunk.kept), chunk.table
        chunk = chunk.take(np.flatnonzero(are_kept))
        chunk.kept, chunk.table = is_used, table
    kept = slice(None) if chunk.kept is None else chunk.kept
    means, y = fit.means(query)[kept, 0], chunk.y.to_array()[:, 0]
    if np.isnan(means).any():
        raise ValueError(_UNDETERMINED)
    trials = None if trials is None else rows.with_gaps(trials.astype(float))[kept]
    deviances(fit.likelihood._replace(shape=1.5), means, y, trials)  # it refuses a y out of range
    scales = np.maximum(rows.with_gaps(fit.noise_stds(query))[kept, 0], _LEAST_SCALE)
    lower = upper = None
    if fit.has_intervals and not (fit.likelihood.name == BINOMIAL and trials is None):
        forecast = fit.forecast(X, level, True, roles, "the model")
        lower, upper = np.ravel(forecast.lower)[kept], np.ravel(forecast.upper)[kept]
    of_groups = chunk.roles.columns.get("groups", {})
    return Residuals(fit, chunk, of_groups, means, y - means, scales, lower, upper, trials)


def _with_all_levels(features: FeatureSet) -> FeatureSet:
    if not features.baselines:
        return features
    return features.with_columns(column._replace(drops_first=False) for column in features.columns)


def roles_for(fit: Fit, X: Any, given: RoleArguments) -> RoleArguments:
    """Return the roles that the fit forecasts these rows with.

    `groups` gives the levels of the fit's factors, unless X has the columns that they came from.
    """
    groups, roles = given.get("groups"), {role: given.get(role) for role in ("offset", "trials")}
    roles["noise_scale"] = given.get("noise_scale") if fit.takes("noise_scale") else None
    if fit.family and (name := fit.family.columns.get("trials")):
        roles["trials"] = with_default(roles["trials"], "trials", X, [name])
    if not ((role := fit.estimate.role) and (names := fit.key_columns)):
        return roles
    if has_columns(X, names) and {*names}.isdisjoint(fit.schema.features.names):
        return roles
    if groups is None and role == "absorb":
        hint = "" if role in names else f", or X must have the columns {names}"
        raise ValueError(f"the model has absorbed factors, so groups must give their levels{hint}")
    return roles | {role: groups}
