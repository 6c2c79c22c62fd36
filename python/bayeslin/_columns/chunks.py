"""The one container of rows that have been read, for a fit and for a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._columns.keys import Codes, Keys, recoded
from bayeslin._columns.roles import NO_ROLES, Roles, joined_roles
from bayeslin._columns.schema import CATEGORY, NO_LEVEL, FeatureSet, Schema
from bayeslin._columns.sparse import read_sparse, sparse_of_parts
from bayeslin._columns.values import Mask, Part, Values
from bayeslin._columns.weights import SAMPLING, UNSCALED, Weighting, WeightTally

_NO_TARGET: Any = None


class Draw(NamedTuple):
    """The rows whose level of one column is a fresh draw from the prior."""

    rows: Mask
    mean: NDArray[Any]  # for each target
    variance: NDArray[Any]


@dataclass(slots=True)
class Chunk:
    """Consecutive rows as the core takes them, with their schema and their roles.

    The shapes are checked, but not the values: the pass that reads those checks them. Rows that are
    only to be forecast have no `y` and no `data`. Once it has been read, it never changes.
    """

    x: _core.Rows
    schema: Schema
    x_parts: Sequence[Part] = ()  # the arrays that `x` views; none if it is sparse
    kept: Mask | None = None  # which of the given rows these are, if some were dropped
    roles: Roles = NO_ROLES
    unfitted: Mask | None = None  # a forecast's rows whose level has no feature
    draws: tuple[Draw, ...] = ()
    data: _core.Data = _NO_TARGET
    y: _core.Rows = _NO_TARGET
    y_parts: Sequence[Part] = ()
    table: object = None  # X, as a `Frame` if it was read by name
    name: str = "X"  # as errors call the rows
    first_row: int = 0  # in the source, counting dropped rows too
    weighting: Weighting = UNSCALED  # of `weight` and `data`; the role keeps the weights as given
    _tally: WeightTally | None = None

    @property
    def n_rows(self) -> int:
        return self.x.rows

    @property
    def n_dropped(self) -> int:
        return 0 if self.kept is None else len(self.kept) - self.x.rows

    @property
    def is_wide(self) -> bool:
        return self.schema.features.width > self.x.rows

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        """The place of each row in the source."""
        places = np.arange(self.x.rows) if self.kept is None else np.flatnonzero(self.kept)
        return self.first_row + places

    # Roles.

    def numbers(self, role: str) -> NDArray[Any] | None:
        """Return the values of a role that holds numbers, or None if it was not given."""
        return self.roles.numbers(role)

    @property
    def weight(self) -> _core.Rows | None:
        weights = self.roles.numbers("weight")
        if weights is None or self.weighting.factor == 1:
            return self._rows_of("weight", "sample_weight")
        scaled = np.multiply(weights, self.weighting.factor, dtype=np.float64)
        return self._placed(array_rows(scaled, "sample_weight"))

    def weight_tally(self) -> WeightTally | None:
        if self._tally is None and (weights := self.roles.numbers("weight")) is not None:
            totals = _core.weight_totals(array_rows(weights, "sample_weight"))
            self._tally = WeightTally(*totals, self.weighting)
        return self._tally

    @property
    def scales(self) -> _core.Rows | None:
        return self._rows_of("noise_scale", "noise_scale")

    def outcome(self) -> _core.Outcome:
        """Return the rows as a family takes them."""
        if self.roles is NO_ROLES:
            return _core.Outcome(self.data, None, None)
        offset, trials = self._rows_of("offset", "offset"), self._rows_of("trials", "trials")
        return _core.Outcome(self.data, offset, trials)

    def frequencies(self) -> NDArray[Any]:
        """Return the weights as a fit takes them, or ones."""
        return weight.to_array()[:, 0] if (weight := self.weight) else np.ones(self.n_rows)

    def _rows_of(self, role: str, name: str) -> _core.Rows | None:
        numbers = self.roles.numbers(role)
        return None if numbers is None else self._placed(array_rows(numbers, name))

    def _placed(self, rows: _core.Rows) -> _core.Rows:
        """The core's errors count the dropped rows too."""
        return rows if self.kept is None else rows.renumbered(np.flatnonzero(self.kept))

    def keys(self, role: str) -> tuple[Keys, Codes]:
        """Return the keys that all the columns of a role make together, and each row's code."""
        return self.roles.keys(role, list(self.roles.columns[role]), self.first_row)

    def factors(self, role: str) -> dict[str, tuple[Keys, Codes]]:
        """Return the same for each factor of a role. There are none if it was not given."""
        layout = self.roles.layouts.get(role, {})
        return {
            name: self.roles.keys(role, names, self.first_row) for name, names in layout.items()
        }

    def codes(self, role: str, known: Keys) -> Codes:
        """Return each row's code among keys that were found earlier, or -1. Nothing is sorted.

        The columns are those that `known` names, or all those of the role if it has other names.
        """
        columns = self.roles.columns[role]
        names = known.names if {*known.names} <= columns.keys() else list(columns)
        if numbered := self.roles.numbered(role, names):
            keys, codes = numbered
            return codes if keys is known else recoded(codes, known.find(keys))
        return known.codes_of({name: columns[name] for name in names}, self.n_rows, self.first_row)

    # Other views of the same rows.

    def copy(self) -> "Chunk":
        return Chunk(
            self.x, self.schema, self.x_parts, self.kept, self.roles, self.unfitted, self.draws,
            self.data, self.y, self.y_parts, self.table, self.name, self.first_row,
            self.weighting, self._tally,
        )  # fmt: skip

    def __reduce__(self) -> tuple[Any, ...]:
        """The core's views cannot travel to another process, so they are made again there."""
        return _chunk_of, (
            self.x_parts,
            self.y_parts,
            self.schema,
            self.roles,
            self.name,
            self.weighting,
        )

    def with_data(self, data: _core.Data) -> "Chunk":
        chunk = self.copy()
        chunk.data = data
        return chunk

    def less_offset(self) -> "Chunk":
        """Return these rows with their offset taken from y, as a Gaussian fit takes them."""
        if (offset := self.numbers("offset")) is None:
            return self
        chunk = self.copy()
        chunk.roles = self.roles.without("offset")
        parts = [((y.T - offset.astype(np.float64)).T, None) for y, _ in self.y_parts]
        chunk.set_targets(parts, self.schema)
        return chunk

    def without_gaps(self) -> "Chunk":
        """Return these rows as if none had been dropped, so that their forecasts have no NaN."""
        chunk = self.copy()
        chunk.kept = None
        return chunk

    def set_targets(self, y_parts: Sequence[Part], schema: Schema) -> None:
        """Finish a chunk that is being made."""
        is_in_memory = self.name == "X"
        labels = () if is_in_memory and schema.is_vector else schema.target_names
        y = _core.Rows("y" if is_in_memory else self.name, len(y_parts[0][0]), y_parts, labels, 0)
        self.schema, self.y_parts, self.y = schema, y_parts, self._placed(y)
        if self.roles is NO_ROLES:
            self.data = _core.Data(self.x, self.y, None)
        else:
            self.data = self._data(self.x, self.y, self.weight)

    def _data(self, x: _core.Rows, y: _core.Rows, weight: _core.Rows | None) -> _core.Data:
        data, scales = _core.Data(x, y, weight), self.scales
        return data.scaled(scales) if scales else data

    def _with_parts(self, x_parts: Sequence[Part], features: FeatureSet, n_rows: int) -> "Chunk":
        chunk = self.copy()
        chunk.x = self._placed(_core.Rows(self.name, n_rows, x_parts, features.labels, 0))
        chunk.x_parts = x_parts
        chunk.set_targets(self.y_parts, self.schema.with_features(features))
        return chunk

    def with_features(self, features: FeatureSet) -> "Chunk":
        """Return these rows under the same columns with more levels, or without the first ones."""
        if features is self.schema.features:
            return self
        if (
            not (features.indicators or features.apart or self.schema.features.indicators)
            or features == self.schema.features
        ):
            chunk = self.copy()
            chunk.schema = self.schema.with_features(features)
            return chunk
        return self._with_parts(self._parts_under(features), features, self.n_rows)

    def _parts_under(self, features: FeatureSet) -> list[Part]:
        parts = list(self.x_parts)
        pairs = zip(self.schema.features.columns, features.columns, strict=True)
        for j, (before, column) in enumerate(pairs):
            if before.is_apart != column.is_apart and before.levels is column.levels:
                parts[j] = parts[j][0], column.width
            elif before.kind == CATEGORY and before != column:
                places = {level: k - column.drops_first for k, level in enumerate(column.levels)}
                places.setdefault(NO_LEVEL, 0)  # its rows have no weight, so any level will do
                if unknown := [level for level in before.levels if level not in places]:
                    raise ValueError(
                        f"column {column.name!r} has the level {unknown[0]!r}, which was not seen "
                        "in fitting"
                    )
                codes = [places[level] for level in before.levels]
                codes = codes[1:] + codes[:1] if before.drops_first else [*codes, -1]
                parts[j] = np.array(codes, dtype=np.int32)[parts[j][0]], column.width
        return parts

    def set_apart(self, names: Sequence[str], role: str) -> "Chunk":
        """Return these rows with some categoricals as factors of a role, and not as features."""
        features = self.schema.features
        if not set(names) <= set(features.apart):
            features = features.with_columns(
                column._replace(is_apart=True) if column.name in names else column
                for column in features.columns
            )
        chunk, columns = self.with_features(features).copy(), {}
        for column, (codes, _) in zip(features.columns, chunk.x_parts, strict=True):
            if column.is_apart:  # `factor_codes` sees to a forecast's rows that have no level
                columns[column.name] = Values(CATEGORY, np.maximum(codes, 0), column.levels)
        chunk.roles = self.roles.with_factors(role, columns)
        return chunk

    def as_sparse(self, form: str) -> "Chunk":
        """Return these rows with a sparse X, if that spares a matrix for very many levels."""
        features = self.schema.features
        if not features.with_many_levels or any(column.parts for column in features.columns):
            return self
        self.data.check()
        chunk = self.copy()
        chunk.table, chunk.x_parts = sparse_of_parts(self.x_parts), ()
        chunk.x = read_sparse(chunk.table, form)
        chunk.set_targets(self.y_parts, self.schema)
        return chunk

    def take(self, rows: Any, *, keeps_keys: bool = False) -> "Chunk":
        """Return some of the rows, given by a slice or by their places."""
        y_parts = [(array[rows], kind) for array, kind in self.y_parts]
        taken = self.without_gaps()
        taken.y_parts, taken.table, taken._tally = y_parts, None, None
        taken.roles = self.roles.take(rows, keeps_keys=keeps_keys)
        if self.x.is_sparse:
            taken.table = cast(Any, self.table).tocsr()[rows]
            taken.x = read_sparse(taken.table, "csr")
            taken.set_targets(y_parts, self.schema)
            return taken
        x_parts = [(array[rows], kind) for array, kind in self.x_parts]
        return taken._with_parts(x_parts, self.schema.features, len(y_parts[0][0]))

    def copied(self) -> "Chunk":
        """Return these rows to be held, as a view may hold on to far more than them.

        They are checked now, while an error can still be traced to its place in the source.
        """
        self.data.check()
        chunk = self.take(np.arange(self.n_rows))
        chunk.kept = self.kept
        return chunk

    def weighted(self, factors: NDArray[Any]) -> _core.Data:
        """Return the same rows, with their weights multiplied by `factors`."""
        weights = self.numbers("weight")
        weights = factors if weights is None else factors * weights.astype(np.float64)
        return self._data(self.x, self.y, array_rows(weights, "sample_weight"))

    def with_weights(self, weights: NDArray[Any]) -> "Chunk":
        """Return the same rows with these weights, in place of any that they had."""
        chunk = self.copy()
        chunk.roles, chunk._tally = self.roles.with_weights(weights / self.weighting.factor), None
        chunk.data = self._data(self.x, self.y, chunk.weight)
        return chunk

    def as_kind(self, weight_kind: str) -> "Chunk":
        """Return these rows, which are all those of a fit, with their weights of this kind."""
        tally = self.weight_tally()
        return self.under(tally.weighting_for(weight_kind)) if tally else self

    def under(self, weighting: Weighting) -> "Chunk":
        if weighting == self.weighting:
            return self
        chunk = self.copy()
        chunk.weighting, chunk._tally = weighting, self._tally and self._tally.under(weighting)
        if chunk.weighting.factor != self.weighting.factor:
            chunk.data = self._data(self.x, self.y, chunk.weight)
        return chunk

    def counted_once(self) -> _core.Data:
        """Return `data` as it must be for rows to be left out, or scored, one by one.

        A row with a sampling weight is one draw, however much it weighs.
        """
        return _core.counted_once(self.data) if self.weighting.kind == SAMPLING else self.data

    def fitted_rows(self) -> "Chunk":
        """Return these rows for a learner that can gain no feature.

        A row whose level has no feature is refused, unless it has no weight.
        """
        if self.unfitted is not None:
            weights = self.numbers("weight")
            without_unfitted(np.ones(self.n_rows) if weights is None else weights, self.unfitted)
        return self

    def summable(self) -> "Chunk":
        """Return `fitted_rows` with an indicator in every row, as moments need."""
        if self.unfitted is None:
            return self
        parts = [
            (np.maximum(array, 0), kind)
            if column.levels and not column.drops_first
            else (array, kind)
            for (array, kind), column in zip(
                self.x_parts, self.schema.features.columns, strict=True
            )
        ]
        return self._with_parts(parts, self.schema.features, self.n_rows)

    # From the core's forecasts to those of the rows as they were given.

    def unbounded(self, values: NDArray[Any], bound: float = np.inf) -> NDArray[Any]:
        """Make stds or the like infinite in the rows whose level the fit knows nothing of."""
        if self.unfitted is not None:
            values[self.unfitted] = bound
        return values

    def with_gaps(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a result for each of the given rows, with NaN for those that were dropped."""
        if self.kept is None:
            return values
        whole = np.full((len(self.kept), *values.shape[1:]), np.nan)
        whole[self.kept] = values
        return whole

    def means(self, values: NDArray[Any]) -> NDArray[Any]:
        for draw in self.draws:
            values[draw.rows] += draw.mean
        return self.with_gaps(values)

    def stds(self, values: NDArray[Any]) -> NDArray[Any]:
        for draw in self.draws:
            values[draw.rows] = np.hypot(values[draw.rows], np.sqrt(draw.variance))
        return self.with_gaps(self.unbounded(values))


def _chunk_of(
    x_parts: Sequence[Part],
    y_parts: Sequence[Part],
    schema: Schema,
    roles: Roles,
    name: str,
    weighting: Weighting,
) -> Chunk:
    x = _core.Rows(name, len(y_parts[0][0]), x_parts, schema.features.labels, 0)
    chunk = Chunk(x, schema, x_parts, roles=roles, name=name, weighting=weighting)
    chunk.set_targets(y_parts, schema)
    return chunk


def joined(chunks: Sequence[Chunk], *, keeps_places: bool = False) -> Chunk:
    """Return consecutive chunks of one pass as one. The last has the levels of them all.

    With `keeps_places` each row keeps its number in the source, which `take` would have lost.
    """
    first, last = chunks[0], chunks[-1]
    if len(chunks) == 1:
        return last
    features, n_rows = last.schema.features, sum(chunk.n_rows for chunk in chunks)

    def stacked(parts: Sequence[Sequence[Part]]) -> list[Part]:
        columns = zip(*parts, strict=True)
        return [(np.concatenate([array for array, _ in each]), each[-1][1]) for each in columns]

    kept = None
    if keeps_places:
        kept = np.zeros(last.first_row + last.n_rows + last.n_dropped - first.first_row, dtype=bool)
        for chunk in chunks:
            kept[chunk.row_numbers - first.first_row] = True
    whole = last.copy()
    whole.y_parts = stacked([chunk.y_parts for chunk in chunks])
    whole.roles = joined_roles([chunk.roles for chunk in chunks])
    whole.kept = None if kept is None or kept.all() else kept
    whole.table, whole.first_row, whole._tally = None, first.first_row, None
    x_parts = stacked([chunk._parts_under(features) for chunk in chunks])
    return whole._with_parts(x_parts, features, n_rows)


def array_rows(array: NDArray[Any], name: str) -> _core.Rows:
    return _core.Rows(name, len(array), [(array, None)], [], 0)


def without_unfitted(weights: NDArray[Any], unfitted: Any) -> NDArray[Any]:
    """Return the weights of rows that are to be learned, unless one has a level with no feature."""
    if (
        is_lost := unfitted & (weights > 0) & np.isfinite(weights)
    ).any():  # the core checks the rest
        raise ValueError(
            f"row {is_lost.argmax()} has a level that had only rows of weight 0 in fitting, and so "
            "has no coefficient to learn. Give the level some weight in the first rows, declare it "
            "in levels, or use partial_fit"
        )
    return weights
