"""Diagnosing a model on the first rows of a table."""

from bayeslin._cli.predictions import Predictor
from bayeslin._columns.frames import frame_of
from bayeslin._columns.values import Values, concatenated
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request, TextOptions
from bayeslin._io.row_blocks import RowBlock
from bayeslin._models.diagnosis.report import Diagnosis, diagnose
from bayeslin._scan.reading import numbers_in

_MOST_ROWS = 1_000_000  # they are held in memory, and more would change no finding


class Diagnoser:
    """The tests need rows in their order, so it takes the first ones and not a sample."""

    def __init__(self, predictor: Predictor, targets: list[str] | None, groups: list[str]) -> None:
        names = targets or predictor.schema.target_names
        if len(names) != 1 or predictor.schema.n_targets > 1:
            raise ValueError("diagnose takes a model of one target, and --target must name it")
        if (design := predictor.schema.features.design) and targets:
            raise ValueError("the model's formula names its target, so leave --target out")
        self._targets = design.parsed.target_columns if design else list(names)
        self._predictor, self._groups = predictor, groups
        self._parts: list[dict[str, Values]] = []
        self._n_rows = self.n_dropped = 0

    def request(self, text: TextOptions) -> Request:
        return self._predictor.request(text, self._targets, self._groups)

    def add(self, block: RowBlock) -> bool:
        """Whether there was room for the block."""
        if self._n_rows >= _MOST_ROWS:
            return False
        gaps = self._predictor.results(block, [*self._targets, *self._groups], TO_DROP)[0]
        columns = {name: block.column(name) for name in block.names}
        for name in self._targets:
            numbers_in(columns[name], name, block.where)
        advice = None if self._predictor.allows_gaps else TO_DROP
        refuse_bad_value(block, columns, weight=None, if_missing=advice)
        self._parts.append(without_rows(columns, block.where, gaps)[0])
        self.n_dropped += int(gaps.sum())
        self._n_rows += int((~gaps).sum())
        return True

    def report(self) -> Diagnosis:
        if not self._n_rows:
            raise ValueError("there are no rows to diagnose")
        names, predictor = self._parts[0], self._predictor
        columns = {name: concatenated([part[name] for part in self._parts]) for name in names}
        y = None if predictor.schema.features.design else columns.pop(self._targets[0]).array
        return diagnose(
            predictor.model,
            frame_of(columns, self._n_rows),  # type: ignore[arg-type]
            y,
            self._groups or None,
            noise_scale=next(iter(predictor.scales), None),
            level=predictor.level,
        )
