"""The solver for a model with absorbed factors, which have a flat prior for each level.

One pass finds the levels' means. With several factors, another counts their combinations. The last
takes the moments of what the levels leave of each column, and those are solved as any moments are.
If they leave very little of some column, two more passes fit the levels to what is left.
"""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.schema import FeatureSet, listed
from bayeslin._fitting.dense import gaussian_fit, warn_of_fit
from bayeslin._fitting.model import Model, Solved
from bayeslin._results.absorbed import AbsorbedEstimate, AbsorbedFactors
from bayeslin._results.grouped import NamedGroups
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, Parts


def solve_absorbed(model: Model, source: Source) -> Solved:
    levels = _level_moments(source)
    schema = next(iter(levels.values())).schema
    features = model.coef_features(schema.features, has_constant=True)
    priors = model.core_priors(schema.with_features(features), has_levels=True)
    factors = _fit_levels(source, levels, features, model.has_intercept)

    within = _within_moments(source, factors, features, precise=source.starts_precise)
    if factors.core.rank >= within.rows:
        raise ValueError(
            f"absorb has as many levels as there are rows, {within.rows:,}, which leaves nothing "
            "to fit. Its keys look like identifiers"
        )
    if factors.core.wants_refining(within):
        factors = _refined(source, factors, features, model.has_intercept)
        within = _within_moments(source, factors, features, precise=within.precise)
    if not factors.core.has_converged:
        raise ValueError(
            "the absorbed effects do not converge, because very few rows link their levels. "
            "Absorb fewer factors"
        )
    parts = factors.core.fit(within, priors)
    if not within.precise and _core.wants_precise_errors(parts):
        within = _within_moments(source, factors, features, precise=True)
        parts = factors.core.fit(within, priors)
    estimate = AbsorbedEstimate(parts, factors)
    fit = gaussian_fit(model, schema.with_features(features), estimate, within)

    def warn_of_all() -> None:
        for keys in factors.keys.values():
            warn_of_key_spellings(keys)
        lost = set(factors.core.absorbed_features(within)).intersection(parts[0].dropped)
        if lost:
            names = listed([features.coef_names[j] for j in sorted(lost)])
            warn(
                f"the absorbed factors leave nothing of {names}. Such a feature has the "
                "coefficient 0, with an infinite error. Leave it out",
                ConditioningWarning,
            )
        warn_of_fit(model, fit)

    return Solved(schema, None, fit, warn_of_all)


def level_codes(chunk: Chunk, factors: dict[str, Keys]) -> list[Codes]:
    return [chunk.codes("absorb", keys) for keys in factors.values()]


def _means_of_levels(chunk: Chunk) -> Parts:
    return Parts(
        NamedGroups(
            _core.accumulate_groups(chunk.data, codes, len(keys), False, diagonal=True),
            chunk.schema,
            keys,
        )
        for keys, codes in chunk.factors("absorb").values()
    )


def _level_moments(source: Source) -> dict[str, NamedGroups]:
    """Return each factor's means, the largest factor first. A level of weight 0 is no level."""
    found = {}
    totals = source.reduce(Each(_means_of_levels))
    for name, total in zip(source.roles["absorb"], totals, strict=True):
        if not (has_weight := total.core.weights() > 0).any():
            raise ValueError("there is nothing to fit: sample_weight is zero for all rows")
        found[name] = total if has_weight.all() else total.take(has_weight)
    return dict(sorted(found.items(), key=lambda item: -len(item[1].keys)))


class _Combinations(NamedTuple):
    """The weight of each combination of levels. A sum is balanced by the length of `keys`."""

    keys: _core.CrossTable
    sizes: list[int]

    def merged(self, other: "_Combinations") -> "_Combinations":
        in_place = list(range(len(self.sizes))), [np.arange(n, dtype=np.int32) for n in self.sizes]
        parts = [(self.keys, *in_place), (other.keys, *in_place)]
        return _Combinations(_core.CrossTable.merged(self.sizes, parts), self.sizes)


def _fit_levels(
    source: Source, levels: dict[str, NamedGroups], features: FeatureSet, has_intercept: bool
) -> AbsorbedFactors:
    keys = {name: moments.keys for name, moments in levels.items()}
    sizes, table = [len(factor) for factor in keys.values()], None

    def combinations(chunk: Chunk) -> _Combinations:
        return _Combinations(_core.CrossTable(sizes, chunk.data, level_codes(chunk, keys)), sizes)

    if len(keys) > 1:
        table = source.reduce(Each(combinations)).keys
    means = [moments.with_features(features).core for moments in levels.values()]
    return AbsorbedFactors(_core.Absorbed(means, table), keys, has_intercept)


def _within_moments(
    source: Source, factors: AbsorbedFactors, features: FeatureSet, *, precise: bool
) -> _core.Moments:
    def moments(chunk: Chunk) -> _core.Moments:
        return factors.core.within_moments(chunk.data, level_codes(chunk, factors.keys), precise)

    return source.reduce(Each(moments), features)


def _refined(
    source: Source, factors: AbsorbedFactors, features: FeatureSet, has_intercept: bool
) -> AbsorbedFactors:
    def means(chunk: Chunk) -> Parts:
        levels = factors.core.within_levels(chunk.data, level_codes(chunk, factors.keys))
        pairs = zip(levels, factors.keys.values(), strict=True)
        return Parts(NamedGroups(core, chunk.schema, keys) for core, keys in pairs)

    levels = [part.core for part in source.reduce(Each(means), features)]
    return AbsorbedFactors(factors.core.refined(levels), factors.keys, has_intercept)
