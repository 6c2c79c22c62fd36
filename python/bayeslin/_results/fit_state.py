"""A `Fit` as saved state. FORMAT.md describes the layout."""

import numpy as np

from bayeslin import _core
from bayeslin._columns.rules import table_rules
from bayeslin._columns.schema import Schema
from bayeslin._columns.weights import WeightTally
from bayeslin._persist.state import State, require_intact
from bayeslin._results.absorbed import AbsorbedEstimate, AbsorbedFactors
from bayeslin._results.constrained import Constraints
from bayeslin._results.curves import curves_of
from bayeslin._results.estimates import DenseEstimate, Estimate, PointEstimate
from bayeslin._results.family import FittedFamily
from bayeslin._results.fit import (
    AVERAGE,
    BAYES,
    FIRST_STAGE,
    LEAST_SQUARES,
    ML,
    POINT,
    PRIOR_NOTE,
    REML,
    Fit,
)
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.noise import NoiseModel
from bayeslin._results.weak_instruments import WeakInstruments
from bayeslin._results.weights import with_design_effect


def fit_state(fit: Fit) -> State:
    return {
        "schema": fit.schema.state(),
        "method": fit.method,
        **fit.estimate.state(),
        "moments": fit.moments and fit.moments.state(),
        "stream_prior": fit.stream_prior and fit.stream_prior.state(),
        **fit.noise.state(),
        "errors": fit.errors,
        "stated_prior": fit.stated_prior,
        "weights": fit.weights and fit.weights.state(),
        "learns_prior": fit.learns_prior,
        "family": fit.family and fit.family.state(),
        **(fit.region.state() if fit.region else {}),
        "details": dict(fit.details),
        "unseen": fit.rules.unseen,
        "missing": fit.rules.missing,
    }


def restored_fit(state: State) -> Fit:
    schema = Schema.from_state(state["schema"])
    moments, prior, details = state["moments"], state["stream_prior"], state["details"]
    fit = Fit(
        schema,
        _restored_estimate(state, schema),
        state["method"],
        moments=None if moments is None else _core.Moments.from_state(moments),
        noise=NoiseModel.from_state(state, schema),
        errors=state["errors"],
        stated_prior=state["stated_prior"],
        stream_prior=None if prior is None else _core.StreamPrior.from_state(prior),
        details=details,
        weights=WeightTally.from_state(state.get("weights")),
        rules=table_rules(state["unseen"], state["missing"]),
        learns_prior=state["learns_prior"],
        family=None if state["family"] is None else FittedFamily.from_state(state["family"]),
    )
    require_intact(fit.is_gaussian or schema.n_targets == 1, "the family")
    require_intact(
        not fit.family or fit.family.silent.keys() <= fit.estimate.factors.keys(), "the family"
    )
    width, has_intercept = schema.features.width, fit.estimate.has_intercept
    if "constraints" in state:
        fit = fit._replace(
            region=Constraints.from_state(state["constraints"], width, has_intercept)
        )
    if "weak_instruments" in state:
        region = WeakInstruments.from_state(state["weak_instruments"], width + has_intercept)
        fit = fit._replace(region=region)
    require_intact(not fit.region or len(fit.estimate.posteriors) == 1, "the fit")
    require_intact(type(fit.learns_prior) is bool, "the prior")
    require_intact(isinstance(fit.errors, str | None), "the kind of errors")
    require_intact(isinstance(fit.stated_prior, np.ndarray | None), "the prior")
    require_intact(isinstance(details, dict), "the fit")
    require_intact(set(schema.features.apart) <= fit.estimate.factors.keys(), "the factors")
    require_intact(isinstance(details.get(PRIOR_NOTE, ""), str), "the priors")
    pairs = details.get(FIRST_STAGE, [])
    require_intact(all([*map(type, pair)] == [str, float] for pair in pairs), "the instruments")
    if "edf" in details:
        require_intact(
            np.shape(details["edf"]) == (schema.n_targets, len(curves_of(schema.features))), "edf"
        )
    if fit.moments:
        shape = fit.moments.features, fit.moments.targets
        require_intact(
            shape == (schema.features.width, schema.n_targets), "the shape of the moments"
        )
    elif fit.method in (BAYES, LEAST_SQUARES, AVERAGE) and "groups" not in state:
        require_intact(fit.method == BAYES and fit.stream_prior, "the posterior")
    if isinstance(fit.estimate, MixedEstimate):  # its posterior is not saved, but made again
        return with_design_effect(fit, fit.weights)
    return fit


def _restored_estimate(state: State, schema: Schema) -> Estimate:
    method, width = state["method"], schema.features.width
    if method == POINT:
        return PointEstimate.from_state(state["point"], schema.n_targets, width)
    if method in (REML, ML) or (method == BAYES and "groups" in state):
        estimate: DenseEstimate = MixedEstimate.from_state(state["groups"])
    else:
        require_intact(method in (BAYES, LEAST_SQUARES, AVERAGE), "the method")
        parts = [_core.Posterior.from_state(part) for part in state["parts"]]
        estimate = DenseEstimate(parts)
        if "absorbed" in state:
            estimate = AbsorbedEstimate(
                parts, AbsorbedFactors.from_state(state["absorbed"], schema)
            )
    shapes = [(len(part.coef), part.has_intercept) for part in estimate.posteriors]
    is_intact = shapes and shapes == [(width, estimate.has_intercept)] * schema.n_targets
    require_intact(is_intact, "the posterior")
    return estimate
