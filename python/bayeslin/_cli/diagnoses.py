"""Diagnosing a model on the first rows of a table."""

import numpy as np

from bayeslin._cli.predictions import Predictor
from bayeslin._columns.frames import frame_of
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.values import Values, concatenated
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock
from bayeslin._models.diagnosis.report import Diagnosis, diagnosis_of

_MOST_ROWS = 1_000_000  # they are held in memory, and more would change no finding


class Diagnoser:
    """The tests need rows in their order, so it takes the first ones and not a sample."""

    def __init__(self, predictor: Predictor, targets: list[str] | None, groups: list[str]) -> None:
        if predictor.schema.n_targets > 1:
            raise ValueError("diagnose takes a model of one target")
        self._targets = predictor.target_columns(targets)
        self._predictor, self._groups = predictor, groups
        self._parts: list[dict[str, Values]] = []
        self._n_rows = self.n_dropped = 0

    def request(self, text: TextOptions) -> Request:
        return self._predictor.request(text, numbers=self._targets, keys=self._groups)

    def add(self, block: RowBlock) -> bool:
        """Keep the block's rows, or return False if there is no room for them."""
        if self._n_rows >= _MOST_ROWS:
            return False
        gaps = self._predictor.forecast(block, [*self._targets, *self._groups])[0]
        columns = {name: block.column(name) for name in block.names}
        for name in self._targets:
            self._predictor.outcomes(columns[name], name, block.where)
        advice = None if self._predictor.allows_gaps else TO_DROP
        checked = {name: columns[name] for name in (*self._targets, *self._groups)}
        refuse_bad_value(block, checked, weight=None, if_missing=advice)
        self._parts.append(without_rows(columns, block.where, gaps)[0])
        self.n_dropped += int(gaps.sum())
        self._n_rows += int((~gaps).sum())
        return True

    def report(self) -> Diagnosis:
        if not self._n_rows:
            raise ValueError("there are no rows to diagnose")
        names, predictor = self._parts[0], self._predictor
        columns = {name: concatenated([part[name] for part in self._parts]) for name in names}
        y = None
        if not predictor.schema.features.design:
            target = columns.pop(self._targets[0])
            y = np.array(target.levels)[target.array] if target.levels else target.array
        X, given = frame_of(columns, self._n_rows), {"groups": self._groups or None}
        return diagnosis_of(predictor.fit, X, y, {**given, **predictor.roles}, predictor.level)
