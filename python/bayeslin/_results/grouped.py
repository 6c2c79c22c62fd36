"""GroupedMoments: the moments of each of many groups."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.keys import Codes, Keys, places_among
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import SAMPLING, Weighting
from bayeslin._persist.state import State, require_intact
from bayeslin._results import digits
from bayeslin._results.group_weights import GroupWeights
from bayeslin._results.moments import Moments, NamedMoments
from bayeslin._results.totals import _Totals

_QUICKLY_JUDGED = 256  # columns


class NamedGroups(NamedTuple):
    """The core's grouped moments, with their column names and keys. Immutable."""

    core: _core.GroupedMoments
    schema: Schema
    keys: Keys
    weights: GroupWeights | None = None  # if the rows had any

    @classmethod
    def of(cls, chunk: Chunk, keys: Keys, codes: Codes, *, precise: bool | None) -> "NamedGroups":
        """If `precise` is None, the moments are precise just when these rows need that."""
        width = chunk.schema.features.width + chunk.schema.n_targets
        if (
            precise is None and width > _QUICKLY_JUDGED
        ):  # a summary that is too large is refused first
            _core.accumulate_groups(chunk.data.slice(0, 0), codes[:0], len(keys), False)
        precise = digits.groups_need_precise(chunk, codes) if precise is None else precise
        core = _core.accumulate_groups(chunk.data, codes, len(keys), precise)
        given, tally = chunk.numbers("weight"), chunk.weight_tally()
        if given is None or not tally:
            return cls(core, chunk.schema, keys)
        totals = _core.weight_totals_by_group(array_rows(given, "sample_weight"), codes, len(keys))
        kind, factor = chunk.weighting
        weights = GroupWeights(totals, tally.is_whole, kind, np.full(len(keys), factor))
        return cls(core, chunk.schema, keys, weights)

    def reweighted(self, weighting: Weighting) -> "NamedGroups":
        return self._with_factors(weighting.kind, np.full(len(self.keys), weighting.factor))

    def as_kind(self, weight_kind: str, *, apart: bool = False) -> "NamedGroups":
        """Return these moments as a fit takes them: one of them all, or one of each `apart`."""
        if not self.weights:
            return self
        weighting = self.weights.pooled().weighting_for(weight_kind)
        if apart and weighting.kind == SAMPLING:
            return self._with_factors(SAMPLING, self.weights.separate_factors())
        return self.reweighted(weighting)

    def _with_factors(self, kind: str, factors: Floats) -> "NamedGroups":
        ratios = factors / self.weights.factors if self.weights else factors
        core = self.core if (ratios == 1).all() else _core.reweighted_groups(self.core, ratios)
        weights = self.weights and self.weights._replace(kind=kind, factors=factors)
        return self._replace(core=core, weights=weights)

    def group(self, code: int) -> NamedMoments:
        weights = self.weights and self.weights.of_group(code)
        return NamedMoments(self.core.group(code), self.schema, weights)

    def pooled(self) -> NamedMoments:
        return NamedMoments(self.core.pooled(), self.schema, self.weights and self.weights.pooled())

    def with_features(self, features: FeatureSet) -> "NamedGroups":
        sources = features.sources_in(self.schema.features)
        core = self.core if sources is None else self.core.with_features(sources)
        return NamedGroups(core, self.schema.with_features(features), self.keys, self.weights)

    def take(self, kept: NDArray[np.bool_]) -> "NamedGroups":
        keys = self.keys.take(kept)
        core = _core.merge_groups([(self.core, places_among(kept))], len(keys))
        return NamedGroups(core, self.schema, keys, self.weights and self.weights.take(kept))

    def merged(self, other: "NamedGroups") -> "NamedGroups":
        schema = self.schema.joined(other.schema)
        if (widths := (self.core.features, other.core.features)).count(0) == 1:
            raise ValueError(f"cannot add moments of {widths[1]} features to those of {widths[0]}")
        keys, *places = self.keys.union(other.keys)
        cores = [part.with_features(schema.features).core for part in (self, other)]
        parts = list(zip(cores, places, strict=True))
        weights = None
        if self.weights or other.weights:
            mine, theirs = (
                part.weights or GroupWeights.of_ones(part.core.counts()) for part in (self, other)
            )
            weights = mine.merged(theirs, places[0], places[1], len(keys))
        return NamedGroups(_core.merge_groups(parts, len(keys)), schema, keys, weights)

    def holds_rows(self) -> bool:
        """Say whether some group has so few rows that its moments are the rows in another form."""
        counts = self.core.rows()
        return bool(((counts > 0) & (counts <= self.core.features + self.core.targets)).any())

    def state(self) -> State:
        return {
            name: None if part is None else part.state() for name, part in self._asdict().items()
        }

    @classmethod
    def from_state(cls, state: State) -> "NamedGroups":
        core = _core.GroupedMoments.from_state(state["core"])
        schema, keys = Schema.from_state(state["schema"]), Keys.from_state(state["keys"])
        shape = (schema.features.width, schema.n_targets, len(keys))
        require_intact((core.features, core.targets, core.groups) == shape, "the list of groups")
        weights = state.get("weights")
        return cls(core, schema, keys, weights and GroupWeights.from_state(weights, len(keys)))


def require_groups(groups: object) -> object:
    if groups is None:
        raise ValueError(
            "groups must be given, as groups=...: an array with a key for each row, or column names"
        )
    return groups


class GroupedMoments(_Totals[NamedGroups], Mapping[Any, Moments]):
    """The `Moments` of each group of rows: a read-only mapping from key to moments.

    The rows may come in any order. Memory grows with the groups, at about 4 (d + 4)² bytes each,
    and not with the rows. Like moments they add, and the keys of a sum are those of both parts.
    Pass them to ``fit_moments`` of `PerGroup` or `HierarchicalRegression`.

    Parameters
    ----------
    precise : bool
        As in `Moments`.

    Attributes
    ----------
    n_features, n_rows, n_samples, n_dropped, files
        As in `Moments`, over all the groups.

    Examples
    --------
    >>> X, y = [[0.0], [0.0], [1.0], [1.0]], [1.0, 0.0, 3.0, -1.0]
    >>> g = bl.GroupedMoments().update(X, y, np.array(["b", "a", "b", "a"]))
    >>> list(g), g["b"].mean, g.pooled().n_rows
    (['a', 'b'], array([0.5, 2. ]), 4)
    """

    _named_type = NamedGroups

    # A mapping's equality would compare its values, and Moments have no equality.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: Any,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> "GroupedMoments":
        """Add rows, in one threaded pass, and return these moments.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            It may have no columns. A categorical column has the same levels in every group.
        y, sample_weight, noise_scale
            As in `Moments.update`.
        groups : array of shape (n,), str, list of str, or dict of arrays
            Integers, text or dates; or the name of a column of X, which is then no feature.
            Several columns make a tuple of each key.
        """
        with self._changing():
            before = self._named
            chunk = read_chunk(
                X,
                y,
                sample_weight,
                before.schema if before else None,
                may_grow=True,
                owner="GroupedMoments",
                groups=require_groups(groups),
                noise_scale=noise_scale,
            )
            keys, codes = chunk.keys("groups")
            if chunk.n_rows:
                new = NamedGroups.of(chunk, keys, codes, precise=self._kind_for(chunk))
                self._named = before.merged(new) if before else new
        return self

    def _kind_for(self, chunk: Chunk) -> bool | None:
        """Say whether the next chunk's moments are to be precise, or None if it is to choose."""
        before = self._named
        if self._precise or not before:
            return self._precise or None
        if not before.core.precise:
            return False
        n_rows, enough = self.n_rows, digits.rows_to_judge(chunk)
        if n_rows < enough:
            return None
        return n_rows > 4 * enough or digits.needs_precise(
            before.core.pooled(), before.schema.features
        )

    def __len__(self) -> int:
        return len(self._named.keys) if self._named else 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self._named.keys.array().tolist() if self._named else ())

    def __getitem__(self, key: object) -> Moments:
        if not (named := self._named):
            raise KeyError(key)
        return Moments._of(named.group(named.keys.index(key)), precise=self.precise)

    def pooled(self) -> Moments:
        """Return the moments of all the rows, as if they had no groups."""
        named = self._named and self._named.pooled()
        return Moments._of(
            named, precise=self.precise, n_dropped=self._n_dropped, files=self._files
        )

    @property
    def n_rows(self) -> int:
        return int(self._named.core.rows().sum()) if self._named else 0

    @property
    def n_samples(self) -> float:
        return float(self._named.core.counts().sum()) if self._named else 0.0

    def __repr__(self) -> str:
        return self._repr(
            f"n_groups={len(self)}, n_features={self.n_features}, n_rows={self.n_rows}"
        )

    def _restore(self, state: State) -> None:
        super()._restore(state)
        require_intact(not self._named or len(self), "the list of groups")


def named_groups_of(moments: object) -> NamedGroups:
    if not isinstance(moments, GroupedMoments):
        hint = ". Pass by= to scan" if isinstance(moments, Moments) else ""
        raise TypeError(f"moments must be a GroupedMoments, not {type(moments).__name__}{hint}")
    return moments._require_rows()
