"""One column of a fit's rows, and how the features change when it is set or moved."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.formula.evaluation import offset_in
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.formula.slopes import Slopes
from bayeslin._columns.frame_rows import frame_rows
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import filled
from bayeslin._columns.meanings import as_fitted
from bayeslin._columns.schema import CATEGORY, NUMBER, Column, FeatureSet, missing_column
from bayeslin._columns.values import Columns, Values, as_categories, from_objects
from bayeslin._results.fit import Fit

ZERO_AND_ONE = Values(NUMBER, np.array([0.0, 1.0]))


class Piece(NamedTuple):
    """Some of the features. If `rows` has one row, that stands for them all."""

    places: NDArray[np.intp]
    rows: _core.Rows


def labels_of(values: Values) -> list[str]:
    levels = as_categories(values)
    return [levels.levels[code] for code in levels.array]


class Variable:
    def __init__(self, fit: Fit, name: object) -> None:
        self._features = features = fit.schema.features
        inputs = features.inputs or [Column(each) for each in features.coef_names]
        names = [column.name for column in inputs]
        if isinstance(name, str) and features.design and name not in names:
            name = features.design.source_of(name) or name  # C(year) stands for year
        # Beside its own feature, a column may still help to name groups, as in (1 | block:arm).
        is_key = name in fit.key_columns and (name not in names or fit.estimate.role == "absorb")
        if is_key or name in fit.estimate.factors:
            raise ValueError(
                f"{name!r} has an effect for each of its levels, and those are not features. Read "
                "them from the fit, give it as by, or make it a plain term"
            )
        if name not in names:
            raise missing_column(name, names, "the model")
        self.name, self._place = str(name), names.index(name)
        self._column = inputs[self._place]
        if features.design:
            terms = features.design.terms
            used = {term: terms[term].columns for term in terms if name in terms[term].columns}
        else:
            used = {self.name: [self.name]}
        columns = features.columns or inputs
        starts = features.starts or range(len(columns))
        self._changed = [j for j, column in enumerate(columns) if column.name in used]
        self._spans = [starts[j] + np.arange(columns[j].width) for j in self._changed]
        self._own = FeatureSet([columns[j] for j in self._changed], features.design)
        self.places = np.concatenate([np.empty(0, np.intp), *self._spans])
        offsets = features.design.parsed.offsets if features.design else ()
        self._offsets = [node for node in offsets if name in node.columns]
        self._is_offset = name in fit.offset_columns
        others = [*used.values(), *(node.columns for node in offsets if self._offsets)]
        self._inputs = list(
            dict.fromkeys([self.name, *(each for group in others for each in group)])
        )
        self.may_be_yes_or_no = self._may_be_yes_or_no(fit)

    def _may_be_yes_or_no(self, fit: Fit) -> bool:
        """Say whether the fit's own rows may have had only 0 and 1 in this column."""
        design = self._features.design
        for column, span in zip(self._own.columns, self._spans, strict=True):
            if column.name != self.name or len(span) != 1 or not (profile := fit.profile()):
                continue
            mean, deviation = profile.mean[span[0]], profile.deviation[span[0]]
            if mean or fit.estimate.has_intercept:  # otherwise the mean may not have been kept
                return math.isclose(deviation**2, mean * (1 - mean), rel_tol=1e-6)
        terms = [design.terms[column.name] for column in self._own.columns] if design else []
        nodes = [node for term in terms for node in term.numbers if self.name in node.columns]
        return not any(node.kind not in (COLUMN, "I") for node in nodes)

    @property
    def n_terms(self) -> int:
        return len(self._changed) + len(self._offsets) + self._is_offset

    def levels(self) -> Values | None:
        """Return its levels, if it is categorical."""
        unfitted = {level for column in self._own.columns for level in column.weightless}
        levels = [level for level in self._column.levels if level not in unfitted]
        return Values(CATEGORY, np.arange(len(levels)), levels) if levels else None

    def values(self, at: Any) -> Values:
        """Read the values that a user has listed."""
        if isinstance(at, str) or np.ndim(at) != 1 or not len(at):
            raise TypeError(f"at must be a list of values of {self.name}")
        values = from_objects(list(at), self.name)
        if (values.array < 0).any() if values.kind == CATEGORY else np.isnan(values.array).any():
            raise ValueError("at has a missing value")
        if not self._features.columns:
            return values
        return as_fitted({self.name: values}, self._features, Where("at"))[self.name]

    def columns_in(self, chunk: Chunk) -> Columns:
        """Return this column of some rows, and the others that its terms use."""
        frame = chunk.table
        assert isinstance(frame, Frame)
        if not self._features.columns:
            return {self.name: frame.column(frame.names.index(frame.data_names[self._place]))}
        preparation = self._features.preparation._replace(flagged=())
        return filled(frame.read(self._inputs, "data"), preparation)

    def as_it_is(self, chunk: Chunk) -> Piece:
        if len(chunk.x_parts) == len(self._features.columns):
            parts = [chunk.x_parts[j] for j in self._changed]
        else:  # they are one matrix
            parts = [(chunk.x_parts[0][0][:, j], None) for j in self._changed]
        return Piece(self.places, _core.Rows("data", chunk.n_rows, parts, [], 0))

    def set_to(self, value: Values, columns: Columns) -> tuple[Piece, Floats | None]:
        """Return its features if every row has this value, and any change in the offset."""
        n_rows, design = len(columns[self.name].array), self._features.design
        count = n_rows if len(columns) > 1 else 1
        frame = frame_of(
            columns | {self.name: value.take(np.zeros(count, np.intp))}, count, is_forecast=True
        )
        change: Any = None
        if design and self._offsets:
            before = offset_in(design, frame_of(columns, n_rows), Where("data"))
            change = offset_in(design, frame, Where("at")) - before
        if self._is_offset:
            change = (0 if change is None else change) + value.array[0] - columns[self.name].array
        if not self._changed:
            return Piece(self.places, _core.Rows("at", count, [], [], 0)), change
        chunk = frame_rows(frame, self._own, Where("at"))
        if chunk.unfitted is not None:
            raise ValueError(f"the level {labels_of(value)[0]!r} had no weight in the fit")
        return Piece(self.places, chunk.x), change

    def slopes(self, columns: Columns) -> tuple[Sequence[Piece], Floats | None]:
        """Return pieces whose sum is its features' derivative, and any derivative of the offset."""
        n_rows, design = len(columns[self.name].array), self._features.design
        of_offset: Any = np.ones(n_rows) if self._is_offset else None
        if not design or design.is_plain:
            return [
                Piece(self.places, _core.Rows("data", 1, [(np.ones(1), None)], [], 0))
            ], of_offset
        slopes = Slopes(design, frame_of(columns, n_rows), self.name)
        for node in self._offsets:
            of_offset = slopes.of_node(node) + (0 if of_offset is None else of_offset)
        return list(self._slopes_of_terms(slopes, n_rows)), of_offset

    def _slopes_of_terms(self, slopes: Slopes, n_rows: int) -> Iterator[Piece]:
        assert self._features.design
        for column, places in zip(self._own.columns, self._spans, strict=True):
            for part in slopes.of_term(self._features.design.terms[column.name]):
                yield Piece(places, _core.Rows("data", n_rows, [part], [], 0))
