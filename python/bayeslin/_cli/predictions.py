"""A fit's forecasts for the blocks of a table: what predict, score and diagnose share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._base.arguments import Floats
from bayeslin._base.messages import Message, Option
from bayeslin._cli.outputs import plain
from bayeslin._columns.classes import as_outcomes, labelled_outcomes
from bayeslin._columns.frame_rows import frame_rows
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.roles import check_limits
from bayeslin._columns.rules import table_rules
from bayeslin._columns.schema import CATEGORY, NUMBER, Column, FeatureSet
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.values import Columns, Mask, Values
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock
from bayeslin._results.fit import Fit
from bayeslin._results.formula import Formula, formula_of
from bayeslin._results.frames_of import request_for
from bayeslin._results.questions import forecast_of
from bayeslin._scan.tables import numbers_in

_TO_BLANK = Message("To leave its prediction empty, set ", Option("missing"), ' to "blank"')


class Predictor:
    """Means, and intervals if the fit has them.

    New levels and missing values are treated as the model was told to, unless `unseen` or `missing`
    says otherwise. `roles` names the column of any noise scale, offset or trials.
    """

    def __init__(
        self,
        fit: Fit,
        level: float,
        *,
        unseen: str | None,
        missing: str | None,
        roles: Mapping[str, str],
    ) -> None:
        self.schema, self.level, self.roles = fit.schema, level, roles
        self._imputes = fit.schema.features.preparation.fills is not None
        self.allows_gaps = missing != "raise" if missing else fit.rules.drops or self._imputes
        # Rows with gaps are taken out here, where an error can name their line in the file.
        self.fit = fit.under(table_rules(unseen or fit.rules.unseen))
        self._numbers = list(roles.values())
        self._keys = fit.key_columns

    def target_columns(self, given: list[str] | None) -> list[str]:
        """Return the columns that the targets are read from. `given` is the option --target."""
        schema = self.schema
        if design := schema.features.design:
            if given:
                raise ValueError("the model's formula names its target, so leave --target out")
            return design.parsed.target_columns
        if len(names := given or list(schema.target_names)) != schema.n_targets:
            noun = "target" if schema.n_targets == 1 else "targets"
            raise ValueError(f"--target must name the model's {schema.n_targets} {noun}")
        return list(schema.target_names) if set(names) == set(schema.target_names) else names

    @property
    def _has_text_target(self) -> bool:
        return any(isinstance(label, str) for label in self.schema.features.preparation.labels)

    def outcomes(self, values: Values, name: str, where: Where) -> Floats:
        """Return a column of the target as numbers."""
        labels = self.schema.features.preparation.labels
        if self._has_text_target and values.kind == CATEGORY:
            return as_outcomes(values, labels, name, where)
        outcomes: Floats = labelled_outcomes(numbers_in(values, name, where)[0], labels)
        return outcomes

    def request(
        self,
        text: TextOptions,
        *,
        numbers: Sequence[str] = (),
        keys: Sequence[str] = (),
        verbatim: Sequence[str] = (),
    ) -> Request:
        """Ask for the columns that a forecast needs, and for these others."""
        kinds = dict.fromkeys([*numbers, *self._numbers], NUMBER)
        if self._has_text_target and numbers:  # which then begin with the target
            kinds[numbers[0]] = CATEGORY
        return request_for(
            self.fit, text, kinds, keys=keys, verbatim=verbatim, is_training=bool(numbers)
        )

    def _features_in(self, block: RowBlock, others: Sequence[str]) -> FeatureSet:
        """A model of an array takes the columns that have no other use, in the file's order."""
        features = self.schema.features
        if features.columns or not features.width:
            return features
        taken = (*block.verbatim, *self._keys, *self._numbers, *others)
        names = [name for name in block.names if name not in taken]
        if len(names) != features.width:
            raise ValueError(
                f"the model was fitted on an array of {features.width} columns without names, but "
                f"{block.where.name} has {len(names)}"
            )
        return FeatureSet(map(Column, names))

    def forecast(
        self,
        block: RowBlock,
        others: Sequence[str] = (),
        if_missing: str = TO_DROP,
        undone_by: Formula | None = None,
    ) -> tuple[Mask, list[Floats]]:
        """Return which rows have a gap in what they need or in `others`, and forecast the rest.

        The forecast is the means, and then any lower and upper ends, with a column for each target.
        With `undone_by`, it is on the original scale: the medians, and then any ends and means.
        """
        features = self._features_in(block, others)
        columns = {name: block.column(name) for name in [*features.names, *self._keys]}
        needed = {name: block.column(name) for name in [*self._keys, *self._numbers, *others]}
        if not self._imputes:
            needed = columns | needed
        gaps, where = missing_rows(needed, block.n_rows) & self.allows_gaps, block.where
        columns |= needed
        if gaps.any():
            columns, where = without_rows(columns, where, gaps)
        n_rows = block.n_rows - int(gaps.sum())
        frame = frame_of({name: columns[name] for name in [*features.names, *self._keys]}, n_rows)
        try:
            parts = self._forecast(frame, columns, where, undone_by)
        except ValueError:
            # The fit speaks of rows of X, so find the fault again in the terms of the file.
            advice = None if self.allows_gaps else if_missing
            refuse_bad_value(block, needed, weight=None, if_missing=advice)
            if not self._imputes:
                may_grow = self.fit.rules.unseen == "average"
                frame_rows(frame._replace(is_forecast=True), features, where, may_grow=may_grow)
            raise
        return gaps, [part.reshape(n_rows, self.schema.n_targets) for part in parts]

    def _forecast(
        self, frame: Frame, columns: Columns, where: Where, undone_by: Formula | None
    ) -> list[Floats]:
        fit, roles = self.fit, {}
        if not frame.n_rows:
            return [np.empty(0)] * (3 + bool(undone_by) if fit.has_intervals else 1)
        for role, name in self.roles.items():
            roles[role] = numbers_in(columns[name], name, where)[0]
            check_limits(role, roles[role], name, where)
        if not fit.has_intervals:
            means = fit.means(fit.read(frame, roles, "the model"))
            return [undone_by.original_scale(means) if undone_by else means]
        forecast = forecast_of(fit, frame, self.level, True, roles, "the model")
        if undone_by:
            forecast = undone_by.original_scale(forecast)
            return [forecast.median, forecast.lower, forecast.upper, forecast.mean]
        return [forecast.mean, forecast.lower, forecast.upper]


class PredictionTables:
    """The output of predict: the columns to `keep`, and then each target's forecast.

    A transformed target is named in its headings, unless they are on the original scale.
    """

    def __init__(self, predictor: Predictor, keep: Sequence[str], *, original_scale: bool) -> None:
        schema, self._predictor = predictor.schema, predictor
        self.keep, self._formula = list(dict.fromkeys(keep)), None
        if original_scale:
            if not schema.features.design:
                raise ValueError("--original-scale is for a model that was fitted with a formula")
            self._formula = formula_of(schema.features)
            self._formula.original_scale(np.empty((0, schema.n_targets)))  # it may be refused
        parts = ["median" if original_scale else "mean"]
        if predictor.fit.has_intervals:
            parts += ["lower", "upper", "mean"] if original_scale else ["lower", "upper"]
        targets = schema.target_names or [f"y{t}" for t in range(schema.n_targets)]
        self._names = [f"{target}_{part}" for target in targets for part in parts]
        design = schema.features.design
        is_transformed = design and list(targets) != design.parsed.target_columns
        if len(targets) == 1 and (original_scale or not is_transformed):
            self._names = parts
        if both := [name for name in self.keep if name in self._names]:
            raise ValueError(f"cannot keep the column {both[0]!r}: a prediction has that name")
        self.column_names = self.keep + self._names

    def of(self, blocks: Iterable[RowBlock]) -> Iterator[Any]:
        """Yield an Arrow table for each block, all with one schema, and at least one."""
        schema = None
        for block in blocks:
            kept = [plain(block.verbatim[name]) for name in self.keep]
            table = pa.table(kept + self._arrays(block), names=self.column_names)
            schema = schema or table.schema
            yield table.cast(schema)
        if schema is None:
            texts = dict.fromkeys(self.keep, pa.string())
            yield pa.schema(texts | dict.fromkeys(self._names, pa.float64())).empty_table()

    def _arrays(self, block: RowBlock) -> list[Any]:
        gaps, parts = self._predictor.forecast(block, (), _TO_BLANK, self._formula)
        results = np.full((len(self._names), block.n_rows), np.nan)
        results[:, ~gaps] = np.stack(parts, axis=-1).reshape(-1, len(self._names)).T
        return [pa.array(result, mask=gaps) for result in results]
