"""The pass of least squares for robust errors."""

from typing import NamedTuple

from bayeslin import _core
from bayeslin._base.arguments import choice, integer
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._columns.keys import Codes, Keys
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.factors import codes_among, factor_name, level_codes
from bayeslin._results.fit import Fit
from bayeslin._scan.blocks import Block, Running
from bayeslin._scan.passes import Passes

_KINDS = ("HC0", "HC1", "HC2", "HC3", "HAC", "clusters")  # in the order of the core's Robust
COVARIANCES = ("classical", *_KINDS[:-1])


def check_covariance(covariance: object, lags: object) -> None:
    choice(covariance, "covariance", COVARIANCES)
    if lags is not None:
        integer(lags, "lags", least=0)
        if covariance != "HAC":
            raise ValueError(
                Message(Option("lags"), " needs ", Option("covariance"), ' to be "HAC"')
            )


class _Clusters(NamedTuple):
    keys: Keys

    def merged(self, other: "_Clusters") -> "_Clusters":
        return _Clusters(self.keys.union(other.keys)[0])


def _clusters_of(block: Block) -> list[tuple[Keys, Codes]]:
    """Those of each factor, and of two factors' intersection."""
    each = list(block.factors("cluster").values())
    return [*each, block.keys("cluster")] if len(each) == 2 else each


class RobustErrors:
    """The errors that one fit asks for. With clusters, `note_clusters` first sees each block."""

    def __init__(self, covariance: str, lags: int | None, rows: Passes) -> None:
        self._rows, self._lags = rows, lags
        self.factors = list(rows.asides.get("cluster", ()))
        if "cluster" in rows.asides and not 1 <= len(self.factors) <= 2:
            raise ValueError(f"cluster takes one factor or two, not {len(self.factors)}")
        if self.factors and covariance not in ("classical", "HC1"):
            raise ValueError(
                Message(
                    Option("cluster"),
                    f' gives errors of its own, and cannot be combined with "{covariance}". Leave ',
                    Option("covariance"),
                    " out",
                )
            )
        self._kind = "clusters" if self.factors else covariance
        self._clusters = [Running[_Clusters]() for _ in range(2 * len(self.factors) - 1)]

    def __bool__(self) -> bool:
        return self._kind != "classical"

    def note_clusters(self, block: Block) -> None:
        for running, (keys, _) in zip(self._clusters, _clusters_of(block), strict=True):
            running.keep(_Clusters(keys))

    def applied(self, fit: Fit) -> Fit:
        """Return the fit with these errors, which takes one pass."""
        parts, n = fit.estimate.posteriors, fit.estimate.posteriors[0].weight
        factors = fit.estimate.absorbed if isinstance(fit.estimate, AbsorbedEstimate) else None
        # Newey and West's rule of thumb (1994).
        lags = int(4 * (n / 100) ** (2 / 9)) if self._lags is None else int(self._lags)
        if self._lags and lags >= n:
            raise ValueError(f"lags must be less than the number of rows, {n:g}, not {lags}")
        known = [total.keys for running in self._clusters if (total := running.total())]
        sums = _core.SandwichSums(
            parts,
            factors.core if factors else None,
            _KINDS.index(self._kind),
            lags if self._kind == "HAC" else 0,
            [len(keys) for keys in known],
        )

        def add(block: Block) -> None:
            levels = level_codes(factors.keys, block.factors("absorb")) if factors else []
            pairs = zip(known, _clusters_of(block), strict=True)
            sums.add(block.data, levels, [codes_among(keys, *own) for keys, own in pairs])

        self._rows.blocks(add, fit.schema.features)
        parts, counts, was_indefinite = sums.finish()
        if was_indefinite:
            warn(
                "two-way clustering gave some combination of the coefficients a negative variance, "
                "which was set to zero. The errors are doubtful: a factor has too few clusters for "
                "these features. Cluster by one factor",
                BayeslinWarning,
            )
        assert fit.moments
        if counts and max(counts[:2]) == fit.moments.rows == n:
            warn(
                'every row is a cluster of its own, which is no more than covariance="HC1". The '
                "keys look like identifiers",
                BayeslinWarning,
            )
        pairs = zip(map(factor_name, self.factors), counts, strict=False)
        by = " and ".join(f"{name} ({count:,} clusters)" for name, count in pairs)
        with_lags = f"Newey-West, with {lags} lag{'s' * (lags != 1)}"
        words = {"clusters": f"clustered by {by}", "HAC": with_lags}.get(self._kind, self._kind)
        estimate = AbsorbedEstimate(parts, factors) if factors else DenseEstimate(parts)
        return fit.with_robust_errors(estimate, words)
