"""The solver for a model with group terms. One pass makes a small summary of the rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import ConditioningWarning, TooLargeError, warn
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.schema import Schema
from bayeslin._fitting.cells import require_one_target, with_weight
from bayeslin._fitting.group_terms import GroupTerms
from bayeslin._fitting.level_sums import Factors, GroupSums, LevelSums
from bayeslin._fitting.model import Model, Solved
from bayeslin._results.accuracy import SMALL_RESIDUALS, check_digits
from bayeslin._results.digits import groups_need_precise
from bayeslin._results.fit import ML, REML, Fit
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.mixed import MixedEstimate
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, GroupMoments

# These are in the criterion, which is -2 ln L. There, 1 is a standard error of a variance.
_CONVERGED = 1e-4
_CLOSE_ENOUGH = 1e-2
_WORTH_A_PASS = 1e-5

_NO_CELLS, _NO_WEIGHTS = np.empty(0, dtype=np.int32), np.empty(0)


def solve_mixed(model: Model, source: Source) -> Solved:
    """Fit from the plain summary, or from precise moments if those are wanted and can be had."""
    assert model.groups
    if source.precise:
        return solve_grouped(model, source.reduce(GroupMoments("groups", True)))
    sums = source.reduce(Each(_summariser(model.groups, is_read_once=not source.can_repeat)))
    if isinstance(sums, NamedGroups):
        return solve_grouped(model, sums)
    schema = sums.part.schema
    features = model.coef_features(schema.features, has_constant=model.has_intercept)
    if isinstance(sums.part, LevelSums):
        crossed = sums.part.to_fit(features)
        rows, weights = crossed.reduced(), [each.core.weights() for each in crossed.levels]
        pairs = zip(model.groups.layout, crossed.levels, strict=True)
        factors = {name: (each.keys, _NO_CELLS) for name, each in pairs}
        del crossed
    else:
        cells = sums.part.to_fit(features)[0]
        rows, factors = _core.ReducedRows(cells.core), cells.factors()
        weights = _level_weights(model.groups, factors, cells.core.weights)
        del cells
    del sums
    solved, core = _solved(model, rows, schema, factors, weights)
    wants_digits = core.accuracy.wants_more_digits or core.weight * core.noise_error > _WORTH_A_PASS
    if wants_digits and source.can_repeat and not core.is_estimated:
        with suppress(TooLargeError):  # the plain fit is then refused if it lost too much
            return solve_grouped(model, source.reduce(GroupMoments("groups", True)))
    return solved


def _summariser(groups: GroupTerms, *, is_read_once: bool) -> Callable[[Chunk], Any]:
    """For rows that are read once, the first chunk decides whether to take precise moments."""
    if not is_read_once:
        return partial(GroupSums.of, groups=groups)
    is_precise = None

    def summarise(chunk: Chunk) -> GroupSums | NamedGroups:
        nonlocal is_precise
        if is_precise is None:
            is_precise = groups_need_precise(chunk, chunk.keys("groups")[1])
        if is_precise:
            return NamedGroups.of(chunk, *chunk.keys("groups"), precise=True)
        return GroupSums.of(chunk, groups)

    return summarise


def solve_grouped(model: Model, moments: NamedGroups) -> Solved:
    """Fit from the moments of each cell."""
    assert model.groups
    require_one_target(moments.schema)
    features = model.coef_features(moments.schema.features, has_constant=model.has_intercept)
    keys, places = with_weight(moments.keys, moments.core.weights())
    core = moments.with_features(features).core
    if keys is not moments.keys:
        core = _core.merge_groups([(core, places)], len(keys))
    rows = _core.ReducedRows(core, model.groups.varying(features))
    factors = {name: keys.of_columns(columns) for name, columns in model.groups.layout.items()}
    weights = _level_weights(model.groups, factors, core.weights)
    return _solved(model, rows, moments.schema, factors, weights)[0]


def _level_weights(
    groups: GroupTerms, factors: Factors, of_cells: Callable[[], Floats]
) -> list[Floats]:
    """Return the weight of each factor's levels, which only categoricals need."""
    if not groups.are_categoricals:
        return []
    return [np.bincount(codes, of_cells()).astype(float) for _, codes in factors.values()]


def _solved(
    model: Model, rows: _core.ReducedRows, schema: Schema, factors: Factors, weights: list[Floats]
) -> tuple[Solved, _core.HierarchicalFit]:
    groups, priors, precise = model.groups, model.priors, rows.precise
    assert groups
    assert priors
    working = model.working
    schema = working.schema if working else schema
    schema = schema if groups.are_categoricals else schema._replace(is_vector=True)
    features = model.coef_features(schema.features, has_constant=model.has_intercept)
    blocks = dict(zip(factors, (term.blocks(features) for term in groups.terms), strict=True))
    _check_factors(factors, rows.count if priors.noise_variance is None and not working else np.inf)
    weights = weights if groups.are_categoricals else [_NO_WEIGHTS] * len(factors)
    given = [
        (len(keys), term.places(features), codes, blocks[name], weights[f])
        for f, ((name, (keys, codes)), term) in enumerate(
            zip(factors.items(), groups.terms, strict=True)
        )
    ]
    _, has_shift, roots = working or (None, False, ())
    options = _core.HierarchicalOptions(
        groups.restricted, model.has_intercept, features.coef_names, bool(working), has_shift, roots
    )
    (core_priors,) = model.core_priors(schema.with_features(features))
    core = _core.HierarchicalFit(rows, given, options, core_priors, groups.max_iter)
    sizes = [len(block) for of_factor in blocks.values() for block in of_factor]
    estimate = MixedEstimate(
        core,
        {name: keys for name, (keys, _) in factors.items()},
        n_variances=sum(size * (size + 1) // 2 for size in sizes),
        without_intercept=[name for name, of_factor in blocks.items() if min(of_factor)[0]],
    )
    method = REML if groups.restricted else ML
    fit = Fit(schema.with_features(features), estimate, method, learns_prior=priors.is_learned)
    return Solved(schema, None, fit, partial(_check_search, estimate, precise=precise)), core


def _check_factors(factors: Factors, n_rows: float) -> None:
    """`n_rows` is infinite if the noise is known, because a group may then have one row."""
    for name, (keys, _) in factors.items():
        if len(keys) == 1:
            raise ValueError(
                f"factor {name!r} has one group only, {keys[0]!r}, so there is no variation "
                "between groups to learn. Leave it out, or use a model without groups"
            )
        if len(keys) >= n_rows:
            raise ValueError(
                f"factor {name!r} has {len(keys):,} groups for {n_rows:,.10g} rows, so the groups' "
                "variation cannot be told from the noise. Some groups need more than one row, "
                "unless noise_variance is stated. Counts are rows"
            )
    for (first, (keys, codes)), (second, (others, theirs)) in combinations(factors.items(), 2):
        if len(keys) == len(others) and len(codes):
            partners = np.empty(len(keys), dtype=np.int32)
            partners[codes] = theirs
            if np.array_equal(partners[codes], theirs):
                raise ValueError(
                    f"factors {first!r} and {second!r} group the rows in the same way, so their "
                    "variances cannot be told apart. Leave one out"
                )


def _check_search(estimate: MixedEstimate, *, precise: bool) -> None:
    core = estimate.core
    is_unfinished = core.remaining > _CONVERGED
    for keys in estimate.factors.values():
        warn_of_key_spellings(keys)
    if not core.accuracy.trusts_noise:
        if not precise:
            raise ValueError(SMALL_RESIDUALS)
        warn(
            "y is fitted exactly, so the noise variance is zero but for rounding, and the "
            "likelihood means nothing. Check whether a feature, or the groups, give y away",
            ConditioningWarning,
        )
    elif core.rounding > (_CONVERGED if core.undetermined >= 0 or is_unfinished else 1):
        raise ValueError(
            "the groups differ by so much more than the noise that, with several factors, "
            "rounding hides the variances. Nothing is shrunk at that ratio, so absorb the "
            "factors with LeastSquares instead"
        )
    elif core.undetermined >= 0:
        raise ValueError(
            "the rows cannot tell some of the variation between the groups of "
            f"{list(estimate.factors)[core.undetermined]!r} from the noise, the features or "
            "another effect, so many values of its variances fit as well. Let fewer slopes vary, "
            "or drop a feature that names the groups"
        )
    elif core.remaining > _CLOSE_ENOUGH:
        raise ValueError(
            "the search for the groups' variances has not converged: the log-likelihood may "
            f"still rise by {core.remaining / 2:.2g} or more. Raise max_iter, or let fewer "
            "slopes vary"
        )
    else:
        check_digits([core.accuracy], precise=precise)
