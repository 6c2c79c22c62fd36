"""How much of some rows a fit explains: R², or for a family D²."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.roles import with_default
from bayeslin._columns.rules import STRICT, Rules
from bayeslin._columns.schema import Schema
from bayeslin._columns.targets import target_parts
from bayeslin._results.family import BINOMIAL, Likelihood
from bayeslin._results.fit import Fit, RoleArguments

_DROP = Rules(missing="drop")
_NULL_ROUNDS, _NULL_TOLERANCE = 50, 1e-10
_FURTHEST = 700  # the η of a mean that has been rounded to the end of its range


def _scored_rows(
    predicted: Floats, y: object, sample_weight: object, schema: Schema, rules: Rules, **roles: Any
) -> Chunk:
    """Return rows whose features are the predictions. Those that `rules` drop are left out."""
    parts = target_parts(unmasked(y) if rules.drops else y, schema.features, schema)[0]
    targets = parts[0][0] if len(parts) == 1 else np.column_stack([array for array, _ in parts])
    columns = predicted.reshape(len(predicted), schema.n_targets)
    if sample_weight is not None and np.isnan(columns).any():
        # A row of weight 0 does not count, even if the fit cannot determine its prediction.
        columns = np.where(np.reshape(np.asarray(sample_weight), (-1, 1)) == 0, 0, columns)
    rules = _DROP if rules.drops else STRICT
    return read_chunk(columns, targets, sample_weight, rules=rules, may_grow=True, **roles)


def r_squared(
    predicted: Floats, y: object, sample_weight: object, schema: Schema, rules: Rules
) -> float:
    """Return R², averaged over the targets."""
    chunk = _scored_rows(predicted, y, sample_weight, schema, rules)
    score, weights = _core.r_squared(chunk.data), chunk.numbers("weight")
    if (chunk.n_rows if weights is None else np.count_nonzero(weights)) < 2:
        warn(
            "R² is not defined on one row, so the score is NaN. Score more rows, or use the "
            "squared error",
            BayeslinWarning,
        )
        return np.nan
    return score


class ObservedRows(NamedTuple):
    """Rows with their outcomes, and a family's forecasts of them."""

    likelihood: Likelihood
    chunk: Chunk  # of those that count. Its one feature is η without the offset

    @property
    def linear(self) -> Floats:
        return self.chunk.x.to_array()[:, 0]

    @property
    def means(self) -> Floats:
        """Those of one trial."""
        offset = self.chunk.numbers("offset")
        return self.likelihood.means(self.linear if offset is None else self.linear + offset)

    def terms(self, linear: Floats) -> Floats:
        """Return three rows: the deviances, Pearson's residuals and Fisher's weights."""
        return _core.row_terms(self.likelihood.core, self.chunk.outcome(), linear).T

    def deviance(self, linear: Floats) -> float:
        weights = self.chunk.frequencies()
        return float(weights @ np.where(weights > 0, self.terms(linear)[0], 0))


def observed_rows(
    fit: Fit, X: object, y: object, sample_weight: object, roles: RoleArguments, owner: str
) -> ObservedRows:
    """Rows of absorbed levels that the fit left out have no forecast, and so do not count."""
    assert fit.family
    if name := fit.family.columns.get("trials"):
        roles = {**roles, "trials": with_default(roles.get("trials"), "trials", X, [name])}
    query = fit.read(X, roles, owner)
    eta, rows = fit.responses(query).marginal_linear(fit.linear(query)[:, 0]), query.chunk
    numbers = {role: rows.numbers(role) for role in ("offset", "trials")}
    given = {role: rows.with_gaps(each) for role, each in numbers.items() if each is not None}
    if query.unknown is not None:
        counts = rows.with_gaps(query.unknown) != 1
        sample_weight = counts * (1.0 if sample_weight is None else np.asarray(sample_weight))
    linear = eta - given.get("offset", 0)
    chunk = _scored_rows(linear, y, sample_weight, fit.schema, fit.rules, **given)
    chunk.x.check()
    _core.outcome_census(fit.likelihood.core, chunk.outcome())  # which refuses a y out of range
    return ObservedRows(fit.likelihood, chunk)


def deviance_explained(rows: ObservedRows) -> float:
    """Return D². The fit is set beside the best constant, with the same offset."""
    chunk, likelihood = rows.chunk, rows.likelihood
    weights = chunk.frequencies()
    _, trials, total, above_zero, below_one, *_ = _core.outcome_census(
        likelihood.core, chunk.outcome()
    )
    deviance = rows.deviance(rows.linear)
    if not above_zero or (likelihood.name == BINOMIAL and not below_one):
        return 0.0  # as scikit-learn's R² is, for a constant y that is not met exactly
    level = np.full(chunk.n_rows, likelihood.linear(np.array([total / trials]))[0])
    if (offset := chunk.numbers("offset")) is not None:
        level -= offset.min() if likelihood.link == "inverse" else np.average(offset, 0, weights)
        for _ in range(_NULL_ROUNDS):
            _, residuals, information = rows.terms(level)
            step = weights @ (residuals * information**0.5) / (weights @ information)
            level += np.clip(step, -2, 2)
            if abs(step) < _NULL_TOLERANCE:
                break
    null = rows.deviance(level)
    return 1 - deviance / null if null > 0 else float(deviance == 0)


def deviances(likelihood: Likelihood, means: Floats, y: Floats, trials: Floats | None) -> Floats:
    """Return each row's deviance from its forecast mean."""
    linear = likelihood.linear(means if trials is None else means / np.maximum(trials, 1e-300))
    chunk = read_chunk(np.zeros((len(y), 1)), y, None, trials=trials)
    _core.outcome_census(likelihood.core, chunk.outcome())  # which refuses a y out of range
    return ObservedRows(likelihood, chunk).terms(np.clip(linear, -_FURTHEST, _FURTHEST))[0]
