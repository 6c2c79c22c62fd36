"""Moments: what every fit needs to know of the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.formula import Formula

# Beyond both, keeping targets apart saves more than its slower factorisation costs.
_FEW_TARGETS = 64
_TARGETS_PER_FEATURE = 6


class NamedMoments(NamedTuple):
    """The core's moments with their column names. Immutable, so it can be shared."""

    core: _core.Moments
    schema: Schema

    @classmethod
    def of(
        cls, data: _core.Data, schema: Schema, *, precise: bool, targets_apart: bool = False
    ) -> "NamedMoments":
        return cls(_core.accumulate(data, precise, targets_apart), schema)

    def with_features(self, features: FeatureSet) -> "NamedMoments":
        if features is self.schema.features:
            return self
        sources = features.sources_in(self.schema.features)
        core = self.core if sources is None else self.core.with_features(sources)
        return NamedMoments(core, self.schema._replace(features=features))

    def merged(self, other: "NamedMoments") -> "NamedMoments":
        if self.core.is_scaled != other.core.is_scaled and self.core.weight and other.core.weight:
            raise ValueError(
                "some of these rows have a noise_scale, and others have none. Give it for all of "
                "them: noise_scale=1 says that a row's noise is σ itself"
            )
        schema = self.schema.joined(other.schema)
        mine, theirs = self.with_features(schema.features), other.with_features(schema.features)
        return NamedMoments(mine.core.merged(theirs.core), schema)

    def state(self) -> State:
        return {"core": self.core.state(), "schema": self.schema.state()}

    @classmethod
    def from_state(cls, state: State) -> "NamedMoments":
        core, schema = _core.Moments.from_state(state["core"]), Schema.from_state(state["schema"])
        shape = (schema.features.width, schema.n_targets)
        require_intact((core.features, core.targets) == shape, "the shape of the moments")
        return cls(core, schema)


def has_many_targets(schema: Schema) -> bool:
    """Whether a fit should leave out the targets' products with each other, which it never uses."""
    return schema.n_targets > max(_FEW_TARGETS, _TARGETS_PER_FEATURE * schema.features.width)


def with_chunk(
    before: NamedMoments | None, chunk: Chunk, *, precise: bool, targets_apart: bool = False
) -> NamedMoments | None:
    """The moments of earlier rows and of `chunk`. An empty first frame does not fix the columns."""
    if not before and chunk.n_rows == 0 and chunk.schema.features.columns:
        return None
    apart = before.core.targets_apart if before else targets_apart
    new = NamedMoments.of(chunk.data, chunk.schema, precise=precise, targets_apart=apart)
    return before.merged(new) if before else new


def column_names(features: FeatureSet) -> NDArray[np.object_]:
    if not features.columns:
        raise AttributeError("there are no feature names: the rows came as an array")
    return np.array(features.names, dtype=object)


class Moments(Stored):
    """Counts, means and centred cross-products of ``[X, y]``: all that a fit needs of the rows.

    They take O(d²) memory however many rows there are, and they add: ``m1 + m2`` is the moments of
    both sets of rows. Pass them to any ``fit_moments``.

    Parameters
    ----------
    precise : bool
        Keep a QR factor in place of the cross-products. It is slower, and keeps twice the digits.
        The sum of precise and plain moments is plain.

    Attributes
    ----------
    n_features : int or None
        The number of encoded columns, or None before the first ``update``.
    precise : bool
        Whether a QR factor is kept.
    n_rows : int
        The number of rows added.
    n_samples : float
        The sum of ``sample_weight``, whatever the noise scales.
    n_dropped : int
        Rows that a scan with ``missing="drop"`` left out.
    files : tuple of str
        The paths that a scan read, in order. A sum has those of both its parts, each once.
    formula : Formula
        Only if a scan had one.
    mean, scatter : ndarray
        The mean of ``[X, y]``, and the sum of the outer products of the rows about it.

    Examples
    --------
    >>> first = bl.Moments().update([[0.0], [1.0]], [1.0, 3.0])
    >>> both = first + bl.Moments().update([[2.0]], [5.0])
    >>> both.n_rows
    3
    >>> bl.LeastSquares().fit_moments(both).coef_.round(6)
    array([2.])
    """

    _precise: bool
    _named: NamedMoments | None
    _n_dropped: int
    _files: tuple[str, ...]

    def __init__(self, precise: bool = False) -> None:
        self._precise = flag(precise, "precise")
        self._named = None
        self._n_dropped = 0
        self._files = ()

    @classmethod
    def _of(
        cls,
        named: NamedMoments | None,
        *,
        precise: bool,
        n_dropped: int = 0,
        files: tuple[str, ...] = (),
    ) -> "Moments":
        moments = cls(precise)
        moments._named, moments._n_dropped, moments._files = named, n_dropped, files
        return moments

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> "Moments":
        """Add rows, in one threaded pass that does not copy them, and return these moments.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            A categorical column may bring levels that earlier rows did not have.
        y : array or frame of shape (n,) or (n, k)
            The target, or k of them. Rows are paired with those of X by position.
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 is the row three times, and weight 0 is no row.
            They are not precisions: 1 / σ² here gives wrong errors. Use ``noise_scale`` for that.
        noise_scale : array of shape (n,), float or column name, optional
            Each row's noise is this many times σ. For known error bars, also state
            ``noise_variance=1``. For precision weights w, it is 1 / √w.
        """
        with self._changing():
            known = self._named.schema if self._named else None
            chunk = read_chunk(
                X,
                y,
                sample_weight,
                known,
                may_grow=True,
                sparse="csr",
                owner="Moments",
                noise_scale=noise_scale,
            )
            if not known:
                require_features(chunk)
            self._named = with_chunk(self._named, chunk, precise=self.precise)
        return self

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        mine, theirs = self._named, other._named
        if mine and theirs:
            parts = mine.schema.features, theirs.schema.features
            warn_of_spellings(parts[0].joined(parts[1]), *parts)
        return Moments._of(
            mine.merged(theirs) if mine and theirs else mine or theirs,
            precise=self._precise and other._precise,
            n_dropped=self._n_dropped + other._n_dropped,
            files=tuple(dict.fromkeys(self._files + other._files)),
        )

    def __radd__(self, other: int) -> "Moments":
        """Lets ``sum`` add moments."""
        is_start = isinstance(other, int) and other == 0
        return self + Moments(self._precise) if is_start else NotImplemented

    def _require_rows(self) -> NamedMoments:
        if not self._named and self._n_dropped:
            raise ValueError(
                f"these moments have no rows: all {self._n_dropped:,} had a missing value"
            )
        if not self._named:
            raise ValueError("these moments have no rows yet: call update first")
        return self._named

    @property
    def precise(self) -> bool:
        return self._named.core.precise if self._named else self._precise

    @property
    def n_features(self) -> int | None:
        return self._named.core.features if self._named else None

    @property
    def n_rows(self) -> int:
        return self._named.core.rows if self._named else 0

    @property
    def n_samples(self) -> float:
        return self._named.core.count if self._named else 0.0

    @property
    def n_dropped(self) -> int:
        return self._n_dropped

    @property
    def files(self) -> tuple[str, ...]:
        return self._files

    @property
    def formula(self) -> Formula:
        return Formula._of(self._named.schema.features if self._named else FeatureSet(0))

    @property
    def mean(self) -> Floats:
        return self._require_rows().core.mean()

    @property
    def scatter(self) -> Floats:
        return self._require_rows().core.scatter()

    def __repr__(self) -> str:
        dropped = f", n_dropped={self.n_dropped}" if self.n_dropped else ""
        return (
            f"<Moments n_features={self.n_features}, n_rows={self.n_rows}{dropped}, "
            f"precise={self.precise}>"
        )

    def _state(self) -> State:
        totals = self._named and self._named.state()
        return {
            "precise": self._precise,
            "totals": totals,
            "n_dropped": self._n_dropped,
            "files": list(self._files),
        }

    def _restore(self, state: State) -> None:
        is_count = type(state["n_dropped"]) is int and state["n_dropped"] >= 0
        require_intact(is_count, "the count of dropped rows")
        files = state["files"]
        require_intact(type(files) is list and set(map(type, files)) <= {str}, "the list of files")
        self._precise = flag(state["precise"], "precise")
        self._named = None if state["totals"] is None else NamedMoments.from_state(state["totals"])
        self._n_dropped = state["n_dropped"]
        self._files = tuple(files)


def named_moments_of(moments: object) -> NamedMoments:
    if not isinstance(moments, Moments):
        hint = ". Pass its pooled(), or use PerGroup" * hasattr(moments, "pooled")
        raise TypeError(f"moments must be a Moments, not {type(moments).__name__}{hint}")
    if not moments._require_rows().core.features:
        raise ValueError("these moments have no features, and this fit needs at least one")
    return moments._require_rows()
