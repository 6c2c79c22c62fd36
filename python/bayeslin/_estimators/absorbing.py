"""The passes of least squares with absorbed factors."""

from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning, warn
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.schema import FeatureSet, Schema, listed
from bayeslin._results.absorbed import AbsorbedEstimate, AbsorbedFactors
from bayeslin._results.accuracy import warn_if_inaccurate
from bayeslin._results.factors import level_codes
from bayeslin._results.fit import LEAST_SQUARES, Fit
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.weights import weights_problem
from bayeslin._scan.blocks import Block, Running
from bayeslin._scan.passes import Passes


def fit_absorbed(
    rows: Passes, also: Callable[[Block], None], *, has_intercept: bool
) -> tuple[Schema, Fit]:
    """The schema of the rows, and the fit. The first pass gives its blocks to `also` too."""
    levels = sorted(_level_moments(rows, also), key=lambda own: -len(own.keys))
    schema = levels[0].schema
    if not schema.features.width:
        raise ValueError("there are no features, and a fit needs at least one")
    features = schema.features.without_first_levels(has_intercept=True)
    factors = _absorbed(rows, [own.with_features(features) for own in levels], has_intercept)

    within = _within_moments(rows, factors, features, precise=rows.starts_precise)
    if factors.core.rank >= within.rows:
        raise ValueError(
            f"absorb has as many levels as there are rows, {within.rows:,}, which leaves nothing "
            "to fit. Its keys look like identifiers"
        )
    parts, wants_precise, lost = factors.core.fit(within)
    if wants_precise:
        within = _within_moments(rows, factors, features, precise=True)
        parts, _, lost = factors.core.fit(within)
    if lost:
        names = listed([features.coef_names[j] for j in lost])
        warn(
            f"the absorbed factors leave nothing of {names}. Such a feature has the coefficient 0, "
            "with an infinite error. Leave it out",
            ConditioningWarning,
        )
    warn_if_inaccurate([part.accuracy for part in parts], precise=within.precise)
    fit = Fit(
        schema.with_features(features), AbsorbedEstimate(parts, factors), LEAST_SQUARES, within
    )
    if rows.may_have_weights:
        problem = weights_problem(within.count, within.rows, within.features, rows.weights)
        fit = fit._replace(weights_problem=problem)
    return schema, fit


def _level_moments(rows: Passes, also: Callable[[Block], None]) -> list[NamedGroups]:
    """One pass, for the means of each factor's levels. A level of weight 0 is no level."""
    if not rows.asides["absorb"]:
        raise ValueError("absorb has no factors. Leave it out")
    totals = {name: Running[NamedGroups]() for name in rows.asides["absorb"]}

    def add(block: Block) -> None:
        for name, (keys, codes) in block.factors("absorb").items():
            core = _core.accumulate_groups(block.data, codes, len(keys), False, diagonal=True)
            totals[name].keep(NamedGroups(core, block.schema, keys))
        also(block)

    rows.blocks(add)
    found = []
    for name, running in totals.items():
        total = running.total()
        assert total
        if not (has_weight := total.core.weights() > 0).any():
            raise ValueError("there is nothing to fit: sample_weight is zero for all rows")
        found.append(total if has_weight.all() else total.take(has_weight))
        warn_of_key_spellings(found[-1].keys)
        if np.count_nonzero(has_weight) == 1:
            warn(
                f"{name} has only one key, so absorbing it only fits an intercept", BayeslinWarning
            )
    return found


def _absorbed(rows: Passes, levels: list[NamedGroups], has_intercept: bool) -> AbsorbedFactors:
    """Several factors take one more pass, for the weight of each combination of their levels."""
    keys = {own.keys.names[0]: own.keys for own in levels}
    counter = _core.CrossCounter([len(own) for own in keys.values()])
    if len(keys) > 1:
        rows.blocks(
            lambda block: counter.add(block.data, level_codes(keys, block.factors("absorb")))
        )
    core = counter.absorb([own.core for own in levels])
    if not core.has_converged:
        warn(
            "the absorbed effects have not converged, because very few rows link their levels. "
            "The fit may have few correct digits. Absorb fewer factors",
            ConvergenceWarning,
        )
    return AbsorbedFactors(core, keys, has_intercept)


def _within_moments(
    rows: Passes, factors: AbsorbedFactors, features: FeatureSet, *, precise: bool
) -> _core.Moments:
    total: list[_core.Moments] = []

    def add(block: Block) -> None:
        codes = level_codes(factors.keys, block.factors("absorb"))
        own = factors.core.within_moments(block.data, codes, precise)
        total[:] = [total[0].merged(own) if total else own]

    rows.blocks(add, features)
    return total[0]
