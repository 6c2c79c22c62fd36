"""Robust and clustered errors, from one more pass over the rows of a fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, integer
from bayeslin._base.messages import Message, Option
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.roles import Roles
from bayeslin._fitting.absorbed import level_codes
from bayeslin._fitting.lone import with_unknown_errors
from bayeslin._fitting.model import Model
from bayeslin._fitting.panels import period_order
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.factors import factor_name
from bayeslin._results.fit import Fit
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, KeySums, Parts, Statistic, Sum

_KINDS = ("HC0", "HC1", "HC2", "HC3", "HAC")  # in the order of the core's Robust
COVARIANCES = ("classical", *_KINDS)

Nesting = tuple[Codes, Codes] | None  # some levels and the cluster of each, if none is in two


def check_covariance(covariance: object, lags: object) -> None:
    choice(covariance, "covariance", COVARIANCES)
    if lags is not None:
        integer(lags, "lags", least=0)
        if covariance != "HAC":
            raise ValueError(
                Message(Option("lags"), " needs ", Option("covariance"), ' to be "HAC"')
            )


def wants_robust_errors(model: Model, source: Source) -> bool:
    """Return whether the fit gets robust errors, and refuse a request that makes no sense."""
    for role in ("time", "panel"):
        if role in source.roles and model.covariance != "HAC":
            raise ValueError(Message(Option(role), " needs ", Option("covariance"), ' to be "HAC"'))
    if not (factors := source.roles.get("cluster")):
        return model.covariance != "classical"
    if len(factors) > 2:
        raise ValueError(f"cluster takes one factor or two, not {len(factors)}")
    if model.covariance not in ("classical", "HC1"):
        raise ValueError(
            Message(
                Option("cluster"),
                f' gives errors of its own, and cannot be combined with "{model.covariance}". ',
                "Leave ",
                Option("covariance"),
                " out",
            )
        )
    return True


def with_robust_errors(model: Model, source: Source, fit: Fit) -> Fit:
    if model.covariance.startswith("HC") and source.weights and source.weights.is_ambiguous:
        raise ValueError(
            Message(
                f"whole weights may be counts or sampling weights, whose {model.covariance} errors "
                "differ. Set ",
                Option("weight_kind"),
                ' to "counts" if a weight of 3 is three identical rows, or to "sampling" if it is '
                "one row that stands for three",
            )
        )
    estimate = fit.dense
    absorbed = estimate.absorbed if isinstance(estimate, AbsorbedEstimate) else None
    scored = _Scored(list(estimate.posteriors), absorbed and absorbed.core, dict(estimate.factors))
    if "cluster" in source.roles:
        parts, errors = _clustered(scored, source, fit)
    elif model.covariance == "HAC":
        parts, errors = _newey_west(scored, source, fit, model.lags)
    else:
        kind, errors = _KINDS.index(model.covariance), model.covariance

        def products(chunk: Chunk) -> Sum:
            data, levels = chunk.counted_once(), scored.codes(chunk)
            each = _core.score_products(*scored.core, kind, data, levels)
            return Sum(_ByTarget(each))

        total = source.reduce(Each(products), fit.schema.features).value
        parts = _core.with_row_errors(*scored.core, kind, total.matrices)
    if "cluster" not in source.roles:
        parts = with_unknown_errors(parts, fit, source, [])
    return fit.with_robust_errors(estimate.with_posteriors(parts), errors)


class _Scored(NamedTuple):
    """What a worker needs of a fit to work out the scores of its rows."""

    parts: list[_core.Posterior]
    absorbed: _core.Absorbed | None
    factors: dict[str, Keys]

    @property
    def core(self) -> tuple[list[_core.Posterior], _core.Absorbed | None]:
        return self.parts, self.absorbed

    def codes(self, chunk: Chunk) -> list[Codes]:
        return level_codes(chunk, self.factors)


@dataclass
class _ByTarget:
    matrices: list[Floats]

    def __add__(self, other: "_ByTarget") -> "_ByTarget":
        return _ByTarget([a + b for a, b in zip(self.matrices, other.matrices, strict=True)])


def _newey_west(
    scored: _Scored, source: Source, fit: Fit, lags: int | None
) -> tuple[list[_core.Posterior], str]:
    windows, roles, within = _core.WindowProducts(*scored.core), list[Roles](), ""

    def add(chunk: Chunk) -> None:
        windows.add(chunk.counted_once(), scored.codes(chunk))

    def hold(chunk: Chunk) -> None:
        windows.hold(chunk.counted_once(), scored.codes(chunk))
        roles.append(chunk.roles.take(np.arange(chunk.n_rows)))  # a copy, to let the block go

    if source.roles.keys().isdisjoint({"time", "panel", "absorb"}):
        windows.start(lags := _lags(lags, round(scored.parts[0].weight), "rows"))
        source.ordered(add, fit.schema.features)
    else:
        source.ordered(hold, fit.schema.features)
        found = period_order(roles, is_sampling=bool(source.weights and source.weights.is_sampling))
        windows.start(lags := _lags(lags, found.n_periods, "periods"))
        windows.add_held(found.order, found.steps, "time" not in source.roles)
        within = f", within {found.unit}" if found.unit else ""
    parts = _core.with_row_errors(*scored.core, _KINDS.index("HAC"), windows.finish())
    return parts, f"Newey-West, with {lags} {'lag' if lags == 1 else 'lags'}{within}"


def _lags(stated: int | None, length: int, noun: str) -> int:
    """The default is Newey and West's rule of thumb (1994)."""
    if stated and stated >= length:
        raise ValueError(f"lags must be less than the number of {noun}, {length}, not {stated}")
    return int(4 * (length / 100) ** (2 / 9) if stated is None else stated)


class _Clusters(NamedTuple):
    """The sums of one way to cluster, with how each absorbed factor nests in those clusters."""

    keys: Keys
    sums: Floats  # a column for each cluster
    nestings: list[Nesting]

    def merged(self, other: "_Clusters") -> "_Clusters":
        (keys, sums), mine, theirs = KeySums(*self[:2]).union(KeySums(*other[:2]))
        nestings = [
            first
            and second
            and _core.nesting(np.r_[first[0], second[0]], np.r_[mine[first[1]], theirs[second[1]]])
            for first, second in zip(self.nestings, other.nestings, strict=True)
        ]
        return _Clusters(keys, sums, nestings)


@dataclass
class _ClusterScores(Statistic[Parts]):
    """The sums for each factor of `cluster`, and for two factors, for their intersection too."""

    scored: _Scored

    def of(self, chunk: Chunk) -> Parts:
        ways, levels = list(chunk.factors("cluster").values()), self.scored.codes(chunk)
        nestings = [
            [_core.nesting(inner, clusters, chunk.data) for inner in levels] for _, clusters in ways
        ]
        if len(ways) == 2:
            ways.append(chunk.keys("cluster"))
            nestings.append([])
        keys, codes = zip(*ways, strict=True)
        sums = _core.cluster_scores(*self.scored.core, chunk.data, levels, codes, [*map(len, keys)])
        return Parts(map(_Clusters, keys, sums, nestings))


def _clustered(scored: _Scored, source: Source, fit: Fit) -> tuple[list[_core.Posterior], str]:
    ways = source.reduce(_ClusterScores(scored), fit.schema.features)
    crossing = [
        place
        for place in range(len(scored.factors))
        if not any(way.nestings[place] for way in ways[:2])
    ]
    sums = [way.sums for way in ways]
    parts, counts, was_indefinite = _core.with_cluster_errors(*scored.core, sums, crossing)
    factors = zip(source.roles["cluster"], counts, strict=False)
    by = " and ".join(f"{factor_name(name)} ({count:,} clusters)" for name, count in factors)
    if was_indefinite:
        by += ", and conservative where their overlap gave a negative variance"
    parts = with_unknown_errors(
        parts, fit, source, [way.keys for way in ways[:2]], is_suspect=was_indefinite
    )
    return parts, f"clustered by {by}"
