"""Streaming a model's predictions for a table, as Arrow tables, and writing them out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._base.arguments import Floats
from bayeslin._base.messages import Message, Option
from bayeslin._cli.outputs import plain
from bayeslin._columns.frame_rows import frame_rows
from bayeslin._columns.frames import frame_of
from bayeslin._columns.gaps import Mask, missing_rows
from bayeslin._columns.schema import CATEGORY, NUMBER, Column, FeatureSet
from bayeslin._io.missing import refuse_bad_value, without_rows
from bayeslin._io.request import Request, TextOptions
from bayeslin._io.row_blocks import RowBlock
from bayeslin._results.formula import Formula, formula_of
from bayeslin._results.questions import fit_of
from bayeslin._scan.reading import numbers_in, require_scales


class Predictor:
    """Means, and intervals if the model has them, beside the columns to `keep`."""

    def __init__(
        self, model: Any, level: float, keep: Sequence[str], *, unseen: str, allows_gaps: bool
    ) -> None:
        fit = fit_of(model)
        schema = fit.schema
        self._model, self.schema, self.level = model, schema, level
        self._keep, self.allows_gaps = list(dict.fromkeys(keep)), allows_gaps
        self.scales: list[str] = []
        self._formula: Formula | None = None
        self._takes_new_levels = unseen == "average"
        # A model of groups finds them in the columns that had their keys in fitting.
        keys = fit.estimate.factors.values()
        self._key_columns = list(dict.fromkeys(name for own in keys for name in own.names))
        self._key_kinds = {name: CATEGORY for own in keys for name in own.text_columns}
        self._has_intervals = fit.has_intervals
        parts = ["mean", "lower", "upper"] if self._has_intervals else ["mean"]
        targets = schema.target_names or [f"y{t}" for t in range(schema.n_targets)]
        self._names = [
            part if len(targets) == 1 else f"{target}_{part}"
            for target in targets
            for part in parts
        ]
        for name in self._keep:
            if name in self._names:
                raise ValueError(f"cannot keep the column {name!r}: a prediction has that name")

    @property
    def column_names(self) -> list[str]:
        return self._keep + self._names

    @property
    def model(self) -> Any:
        return self._model

    def with_scales(self, column: str | None) -> "Predictor":
        """The intervals then take their noise scales from this column."""
        if column is not None:
            if not fit_of(self._model).takes("noise_scale"):
                raise ValueError(f"--noise-scale does not apply to {type(self._model).__name__}")
            self.scales = [column]
        return self

    def undo_transform(self) -> None:
        """From now on, give the median and the interval on the scale of the target's column."""
        if not self.schema.features.design:
            raise ValueError("--original-scale is for a model that was fitted with a formula")
        self._formula = formula_of(self.schema.features)
        self._formula.original_scale(np.empty((0, self.schema.n_targets)))  # or it is refused
        self._names = [re.sub("mean$", "median", name) for name in self._names]
        if both := set(self._keep) & set(self._names):
            raise ValueError(f"cannot keep the column {both.pop()!r}: a prediction has that name")

    def request(
        self, text: TextOptions, others: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> Request:
        """Beside the features, it reads `others` as numbers, and `keys` as they come."""
        columns, others = self.schema.features.inputs, [*others, *self.scales]
        return Request(
            list(dict.fromkeys([*self.schema.features.names, *self._key_columns, *others, *keys])),
            takes_rest=not columns and self.schema.features.width > 0,
            kinds=dict.fromkeys(others, NUMBER)
            | self._key_kinds
            | {column.name: column.kind for column in columns},
            text=text.checked(),
            levels={column.name: frozenset(column.seen) for column in columns},
            verbatim=self._keep,
            leaves_out=[*self.schema.target_names],
            is_training=bool(set(others) - set(self.scales)),
        )

    def tables(self, blocks: Iterable[RowBlock]) -> Iterator[Any]:
        """One table for each block, all with one schema, and at least one."""
        schema = None
        for block in blocks:
            kept = [plain(block.verbatim[name]) for name in self._keep]
            table = pa.table(kept + self._predict(block), names=self._keep + self._names)
            schema = schema or table.schema
            yield table.cast(schema)
        if schema is None:
            fields = dict.fromkeys(self._keep, pa.string()) | dict.fromkeys(
                self._names, pa.float64()
            )
            yield pa.schema(fields).empty_table()

    def _feature_set(self, block: RowBlock, others: Sequence[str]) -> FeatureSet:
        """A model of an array takes the columns in the order of the file."""
        features = self.schema.features
        if features.columns or not features.width:
            return features
        beside = (*self._keep, *self._key_columns, *self.scales, *others)
        names = [name for name in block.names if name not in beside]
        if len(names) != features.width:
            raise ValueError(
                f"the model was fitted on an array of {features.width} columns without names, but "
                f"{block.where.name} has {len(names)}"
            )
        return FeatureSet(map(Column, names))

    def _predict(self, block: RowBlock) -> list[Any]:
        advice = Message("To leave its prediction empty, set ", Option("missing"), ' to "blank"')
        gaps, present = self.results(block, [], advice)
        results = np.full((len(self._names), block.n_rows), np.nan)
        results[:, ~gaps] = present.reshape(len(present), len(self._names)).T
        return [pa.array(result, mask=gaps) for result in results]

    def results(
        self, block: RowBlock, others: Sequence[str], if_missing: str
    ) -> tuple[Mask, Floats]:
        """The rows with a gap in a feature or in `others`, and the results of the rest.

        Those have axes for the rows, the targets, and the mean with any ends of its interval.
        """
        feature_set, where = self._feature_set(block, others), block.where
        columns = present = {
            name: block.column(name) for name in feature_set.names + self._key_columns
        }
        needed = columns | {name: block.column(name) for name in [*others, *self.scales]}
        gaps = missing_rows(needed, block.n_rows) & self.allows_gaps
        if gaps.any():
            present, where = without_rows(columns, where, gaps)
        frame = frame_of(present, block.n_rows - int(gaps.sum()))
        shape = frame.n_rows, self.schema.n_targets, len(self._names) // self.schema.n_targets
        if not frame.n_rows:
            return gaps, np.empty(shape)
        try:
            parts = [self._model.predict(frame)]
        except ValueError:
            # The model speaks of rows of X, so find the fault again in the terms of the file.
            advice = None if self.allows_gaps else if_missing
            refuse_bad_value(block, columns, weight=None, if_missing=advice)
            frame = frame._replace(is_forecast=True)
            frame_rows(frame, feature_set, where, may_grow=self._takes_new_levels)
            raise
        if self._has_intervals:
            parts += self._model.predict_interval(frame, self.level, **self._scales(block, gaps))
        if self._formula:
            undo, ends = self._formula.original_scale, tuple(parts[1:])
            parts = [undo(parts[0]), *(undo(ends) if ends else ())]
        return gaps, np.stack(parts, axis=-1).reshape(shape)

    def _scales(self, block: RowBlock, gaps: Mask) -> dict[str, Floats]:
        for name in self.scales:
            own, where = without_rows({name: block.column(name)}, block.where, gaps)
            require_scales(scales := numbers_in(own[name], name, where)[0], name, where)
            return {"noise_scale": scales}
        return {}
