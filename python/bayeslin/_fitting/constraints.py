"""Signs and shapes, which are put on a fit after it has been solved without them."""

from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import FeatureSet
from bayeslin._fitting.model import Model
from bayeslin._fitting.term_priors import SIGNS, note_of
from bayeslin._results.constrained import Constraints
from bayeslin._results.curves import curves_of
from bayeslin._results.fit import PRIOR_NOTE, Fit

_MOST_BOUNDS = 400  # the draws take a time that grows with the square of their number
_NEGLIGIBLE = 1e-7  # a posterior with less of its mass beyond the bounds is left as it is


def has_constraints(model: Model, features: FeatureSet) -> bool:
    has_signs = model.priors and any(prior in SIGNS for prior in model.priors.by_term.values())
    return bool(has_signs or (features.design and features.design.parsed.has_shape))


def with_term_priors(model: Model, fit: Fit, refit: Callable[[Model], Fit]) -> Fit:
    """Return the fit under its constraints, with a note of its priors."""
    if has_constraints(model, fit.schema.features):
        fit = _constrained(model, fit, refit)
    if model.priors and model.priors.by_term:
        return fit._replace(details={**fit.details, PRIOR_NOTE: note_of(model.priors.by_term)})
    return fit


def _bounds(model: Model, fit: Fit) -> tuple[list[int], int, Floats]:
    """Return the constrained features, how many have signs, and sums that may not be negative."""
    from scipy.linalg import block_diag

    assert model.priors
    features, dense = fit.schema.features, fit.dense
    signs = model.priors.stated(features, dense.has_intercept or dense.n_absorbed > 0).signs
    places, blocks = list(signs), [np.array([[sign]], float) for sign in signs.values()]
    for curve in curves_of(features):
        if curve.term.smooth and (direction := curve.term.smooth.value.direction):
            if set(places).intersection(curve.features):
                raise ValueError(f"{curve.name} has a shape, so its straight line takes no sign")
            places += curve.features
            blocks.append(direction * curve.rises())
    if len(places) > _MOST_BOUNDS:
        raise ValueError(
            f"signs and shapes may cover {_MOST_BOUNDS} coefficients, and these cover "
            f"{len(places):,}. Give the curves a smaller k"
        )
    return places, len(signs), block_diag(*blocks) if blocks else np.empty((0, 0))


def _constrained(model: Model, free: Fit, refit: Callable[[Model], Fit]) -> Fit:
    from scipy.special import stdtr

    assert model.priors
    if free.schema.n_targets > 1:
        raise ValueError("a sign or a shape takes one target. Fit each target alone")
    free.require_measured_noise()
    (places, n_signs, bounds), dense = _bounds(model, free), free.dense
    part, rows = (
        dense.posteriors[0],
        np.zeros((len(places), free.schema.features.width + dense.has_intercept)),
    )
    if not places:
        return free
    rows[:, np.add(places, dense.has_intercept)] = bounds
    margins, errors = part.contrasts(rows).T
    if (is_unknown := np.isinf(errors)).any():
        name = free.schema.features.coef_names[places[is_unknown.argmax()]]
        raise ValueError(f"the rows do not determine {name!r}, so it cannot take a sign or a shape")
    dof = float(dense.contrast_dofs(rows).min())
    if stdtr(dof, -margins / errors).sum() < _NEGLIGIBLE:
        return free
    core = _core.Constrained(
        part, places, n_signs, bounds, np.linalg.inv(bounds).astype(float), dof
    )
    pinned = dict(zip(places, core.mean.tolist(), strict=True))
    fit = refit(model._replace(priors=model.priors._replace(pinned=pinned)))
    details = dict(fit.details)
    if curves_of(free.schema.features):
        details["edf"] = np.array([list(free.edf()[0].values())])
    estimate = fit.dense.with_posteriors([core.joined(fit.dense.posteriors[0], part)])
    return fit._replace(estimate=estimate, details=details, region=Constraints(core))
