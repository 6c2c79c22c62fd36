"""A model's residuals on some rows, with all that a test or a picture needs beside them."""

import inspect
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._columns.asides import Aside, all_columns, has_columns, set_aside, take_rows
from bayeslin._columns.inputs import Batch, read_batch
from bayeslin._estimators.protocol import _Estimator, has_intervals
from bayeslin._results.posterior import Posterior


class Residuals(NamedTuple):
    """Of the rows that have no gap."""

    model: Any
    batch: Batch
    groups: Aside
    means: Floats
    values: Floats
    scales: Floats  # the model's own account of how the noise differs between the rows
    lower: Floats | None
    upper: Floats | None

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        kept = self.batch.features.kept
        return np.arange(len(self.means)) if kept is None else kept.nonzero()[0]

    @property
    def is_inside(self) -> NDArray[np.bool_] | None:
        if self.lower is None or self.upper is None:
            return None
        y = self.batch.y.to_array()[:, 0]
        return (self.lower <= y) & (y <= self.upper)


def _call(method: Any, X: object, **arguments: object) -> Any:
    """With those of the arguments that it takes."""
    takes = inspect.signature(method).parameters
    return method(X, **{name: arguments[name] for name in takes.keys() & arguments.keys()})


def residuals_of(
    model: Any, X: Any, y: Any, groups: object, noise_scale: object, level: float
) -> Residuals:
    if not isinstance(model, _Estimator | Posterior) and hasattr(type(model), "posterior_"):
        model = model.posterior_
    if not isinstance(model, _Estimator | Posterior):
        raise TypeError(
            "model must be a fitted estimator, a stream or a Posterior from bayeslin, not "
            f"{type(model).__name__}"
        )
    schema = model._schema
    if schema.n_targets > 1:
        raise ValueError(
            f"this takes one target, but the model has {schema.n_targets}. Fit each alone, which "
            "gives the same answers"
        )
    table, asides = set_aside(X, groups=groups)
    if schema.features.names and {*asides.get("groups", ())} & {*schema.features.names}:
        table = X  # the groups are a feature too
    batch = read_batch(
        table,
        y,
        None,
        schema,
        may_grow=True,
        sparse="csr",
        rules=model._rules if isinstance(model, Posterior) else model._forecast_rules,
        asides=all_columns(asides),
        bare=True,
        noise_scale=noise_scale,
    )
    batch.data.check()
    kept = slice(None) if batch.features.kept is None else batch.features.kept
    own = {"noise_scale": noise_scale, "level": level}
    if "groups" in inspect.signature(getattr(model, "model_", model).predict).parameters:
        own["groups"] = keys_for(model, X, groups)
    own["absorb"] = absorbed_levels(model, X, groups)
    means = np.ravel(_call(model.predict, X, **own))[kept]
    scales = (
        batch.features.scales.to_array()[:, 0] if batch.features.scales else np.ones(len(means))
    )
    if hasattr(model, "predict_noise"):
        noise = np.ravel(_call(model.predict_noise, X, **own))[kept]
        scales = noise / noise.mean() if noise.size and np.isfinite(noise).all() else scales
    lower = upper = None
    if has_intervals(model):
        ends = _call(cast("Any", model).predict_interval, X, **own)
        lower, upper = (np.ravel(end)[kept] for end in ends)
    of_groups = take_rows(asides, batch.features.kept).get("groups", {})
    values = batch.y.to_array()[:, 0] - means
    return Residuals(model, batch, of_groups, means, values, scales, lower, upper)


def keys_for(model: Any, X: Any, groups: object) -> object:
    """A model's `groups` for these rows. If it finds its own columns in X, these may be others."""
    names = [name for keys in getattr(model, "_forecast_keys", ()) for name in keys.names]
    is_own = has_columns(X, names) and {*names}.isdisjoint(model._schema.features.names)
    return None if is_own else groups


def absorbed_levels(model: Any, X: Any, groups: object) -> object:
    """A model's `absorb` for these rows: the groups, unless it finds its own columns in X."""
    factors = getattr(model, "_absorbed_keys", None)
    if not factors or has_columns(X, factors):
        return None
    if groups is None:
        hint = f", or X must have the columns {list(factors)}" * ("absorb" not in factors)
        raise ValueError(f"the model has absorbed factors, so groups must give their levels{hint}")
    return groups
