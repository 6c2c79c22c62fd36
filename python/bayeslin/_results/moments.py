"""Moments: what every fit needs to know of the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import UNSCALED, Weighting, WeightTally, weight_factor
from bayeslin._persist.state import State, require_intact
from bayeslin._results import digits
from bayeslin._results.formula import Formula, formula_of
from bayeslin._results.totals import _Totals

# Beyond both, keeping targets apart saves more than its slower factorisation costs.
_FEW_TARGETS = 64
_TARGETS_PER_FEATURE = 6


class NamedMoments(NamedTuple):
    """The core's moments with their column names. They are immutable, and so can be shared."""

    core: _core.Moments
    schema: Schema
    weights: WeightTally | None = None  # if the rows had any

    @classmethod
    def of(
        cls, chunk: Chunk, *, precise: bool | None, targets_apart: bool = False
    ) -> "NamedMoments":
        """If `precise` is None, the moments are precise just when these rows need that."""
        core = _core.accumulate(chunk.data, bool(precise), targets_apart)
        if precise is None and not core.precise and digits.chunk_needs_precise(chunk, core):
            core = _core.accumulate(chunk.data, True)
        return cls(core, chunk.schema, chunk.weight_tally())

    def reweighted(self, weighting: Weighting) -> "NamedMoments":
        if not self.weights or weighting == self.weights.weighting:
            return self
        factor = weighting.factor / weight_factor(self.weights)
        core = self.core if factor == 1 else _core.reweighted_moments(self.core, factor)
        return NamedMoments(core, self.schema, self.weights.under(weighting))

    def as_kind(self, weight_kind: str) -> "NamedMoments":
        """Return these moments as a fit takes them, if their weights are of this kind."""
        return self.reweighted(self.weights.weighting_for(weight_kind)) if self.weights else self

    def with_features(self, features: FeatureSet) -> "NamedMoments":
        if features is self.schema.features:
            return self
        sources = features.sources_in(self.schema.features)
        core = self.core if sources is None else self.core.with_features(sources)
        return NamedMoments(core, self.schema._replace(features=features), self.weights)

    def merged(self, other: "NamedMoments") -> "NamedMoments":
        if self.core.is_scaled != other.core.is_scaled and self.core.weight and other.core.weight:
            raise ValueError(
                "some of these rows have a noise_scale, and others have none. Give it for all of "
                "them: noise_scale=1 says that a row's noise is σ itself"
            )
        schema = self.schema.joined(other.schema)
        mine, theirs = self.with_features(schema.features), other.with_features(schema.features)
        if not (mine.weights or theirs.weights):
            return NamedMoments(digits.merged(mine.core, theirs.core, schema.features), schema)
        if len({part.weights and part.weights.weighting for part in (mine, theirs)}) > 1:
            mine, theirs = mine.reweighted(UNSCALED), theirs.reweighted(UNSCALED)
        first, second = (
            part.weights or WeightTally.of_ones(part.core.count) for part in (mine, theirs)
        )
        core = digits.merged(mine.core, theirs.core, schema.features)
        return NamedMoments(core, schema, first.merged(second))

    def holds_rows(self) -> bool:
        return shows_rows(self.core)

    def state(self) -> State:
        weights = self.weights and self.weights.state()
        return {"core": self.core.state(), "schema": self.schema.state(), "weights": weights}

    @classmethod
    def from_state(cls, state: State) -> "NamedMoments":
        core, schema = _core.Moments.from_state(state["core"]), Schema.from_state(state["schema"])
        shape = (schema.features.width, schema.n_targets)
        require_intact((core.features, core.targets) == shape, "the shape of the moments")
        return cls(core, schema, WeightTally.from_state(state.get("weights")))


def shows_rows(moments: _core.Moments | None) -> bool:
    """Say whether there are so few rows that their moments are the rows in another form."""
    return moments is not None and 0 < moments.rows <= moments.features + moments.targets


def has_many_targets(schema: Schema) -> bool:
    """Say whether to leave out the targets' products with each other, which no fit uses."""
    return schema.n_targets > max(_FEW_TARGETS, _TARGETS_PER_FEATURE * schema.features.width)


def with_chunk(
    before: NamedMoments | None, chunk: Chunk, *, precise: bool = False, targets_apart: bool = False
) -> NamedMoments | None:
    """Add a chunk to the moments of earlier rows. An empty first frame does not fix the columns.

    The moments are precise if that is asked for, or if the rows show the need in time.
    """
    if not before and chunk.n_rows == 0 and chunk.schema.features.columns:
        return None
    if not before:
        return NamedMoments.of(chunk, precise=precise or None, targets_apart=targets_apart)
    core = before.core
    may_turn_plain = core.precise and not (precise or core.targets_apart)
    if may_turn_plain and core.rows < digits.rows_to_judge(chunk) <= core.rows + chunk.n_rows:
        return _with_deciding_chunk(before, chunk)
    if core.precise or precise:
        return before.merged(NamedMoments.of(chunk, precise=True, targets_apart=core.targets_apart))
    # Plain moments are judged again when the rows double, or when a constant column starts to vary.
    new, n_constants = NamedMoments.of(chunk, precise=False), core.count_constants()
    is_due = core.rows.bit_length() < (core.rows + chunk.n_rows).bit_length()
    is_due = is_due or (n_constants > 0 and n_constants > new.core.count_constants())
    if is_due and digits.chunk_needs_precise(chunk, new.core):
        new = NamedMoments.of(chunk, precise=True)
    return before.merged(new)


def _with_deciding_chunk(before: NamedMoments, chunk: Chunk) -> NamedMoments:
    """Add the chunk with which the rows become enough to choose the kind of moments."""
    total = before.merged(NamedMoments.of(chunk, precise=None))
    if total.core.precise and not digits.needs_precise(total.core, total.schema.features):
        return before.merged(NamedMoments.of(chunk, precise=False))
    return total


def column_names(features: FeatureSet) -> NDArray[np.object_]:
    if not features.columns:
        raise AttributeError("there are no feature names: the rows came as an array")
    return np.array(features.names, dtype=object)


class Moments(_Totals[NamedMoments]):
    """Counts, means and centred cross-products of ``[X, y]``: all that a fit needs of the rows.

    They take O(d²) memory however many rows there are, and they add: ``m1 + m2`` is the moments of
    both sets of rows. Pass them to any ``fit_moments``.

    Parameters
    ----------
    precise : bool
        Keep a QR factor in place of the cross-products. It is slower, and keeps twice the digits.
        By default one is kept if the rows show the need, or are still too few to show it.

    Attributes
    ----------
    n_rows : int
        The number of rows added.
    n_samples : float
        The sum of ``sample_weight``, whatever the noise scales.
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

    _named_type = NamedMoments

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
            The target, or k of them.
        sample_weight, noise_scale
            As in `BayesianRegression.fit`.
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
            self._named = with_chunk(self._named, chunk, precise=self._precise)
        return self

    @property
    def n_rows(self) -> int:
        return self._named.core.rows if self._named else 0

    @property
    def n_samples(self) -> float:
        return self._named.core.count if self._named else 0.0

    @property
    def formula(self) -> Formula:
        return formula_of(self._named.schema.features if self._named else FeatureSet(0))

    @property
    def mean(self) -> Floats:
        return self._require_rows().core.mean()

    @property
    def scatter(self) -> Floats:
        return self._require_rows().core.scatter()

    def _plain_if_enough(self) -> "Moments":
        """Parts of very few rows are kept precise, in case the whole turns out to need that."""
        named = self._named
        if not named or not named.core.precise or named.core.rows < named.core.features:
            return self
        if digits.needs_precise(named.core, named.schema.features) is not False:
            return self
        state = named.core.state() | {"precise": False, "spread": named.core.scatter()}
        return Moments._of(named._replace(core=_core.Moments.from_state(state)), precise=False)

    def __repr__(self) -> str:
        return self._repr(f"n_features={self.n_features}, n_rows={self.n_rows}")


def named_moments_of(moments: object) -> NamedMoments:
    if not isinstance(moments, Moments):
        hint = ". Pass its pooled(), or use PerGroup" if isinstance(moments, _Totals) else ""
        raise TypeError(f"moments must be a Moments, not {type(moments).__name__}{hint}")
    return moments._require_rows()
