"""Scoring a model's predictions for a table, in flat memory."""

import numpy as np

from bayeslin._cli.predictions import Predictor
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.frames import frame_of
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request, TextOptions
from bayeslin._io.row_blocks import RowBlock
from bayeslin._results.layout import Block, as_text
from bayeslin._results.moments import Moments
from bayeslin._scan.reading import numbers_in


class Scorer:
    """Every score is a mean or a scatter, so it keeps the moments of each target's errors."""

    def __init__(self, predictor: Predictor, targets: list[str] | None, weight: str | None) -> None:
        schema = predictor.schema
        self._predictor, self._weight = predictor, weight
        self._targets = targets or list(schema.target_names)
        if len(self._targets) != schema.n_targets:
            plural = "s" * (schema.n_targets > 1)
            raise ValueError(f"--target must name the model's {schema.n_targets} target{plural}")
        if set(self._targets) == set(schema.target_names):
            self._targets = list(schema.target_names)
        self._design = design = schema.features.design
        if design and targets:
            raise ValueError("the model's formula names its target, so leave --target out")
        self._others = (design.parsed.target_columns if design else self._targets) + (
            [weight] if weight else []
        )
        self._moments = [Moments() for _ in self._targets]
        self.n_dropped = 0

    def request(self, text: TextOptions) -> Request:
        return self._predictor.request(text, self._others)

    def add(self, block: RowBlock) -> None:
        gaps, results = self._predictor.results(block, self._others, TO_DROP)
        columns = {name: block.column(name) for name in self._others}
        values = {
            name: numbers_in(own, name, block.where)[0][~gaps] for name, own in columns.items()
        }
        advice = None if self._predictor.allows_gaps else TO_DROP
        refuse_bad_value(block, columns, weight=self._weight, if_missing=advice)
        if self._design:
            kept, where = without_rows(columns, block.where, gaps)
            left = target_columns(self._design, frame_of(kept, len(results)), where)
            values |= dict(zip(self._targets, left, strict=True))
        self.n_dropped += int(gaps.sum())
        for t, (name, moments) in enumerate(zip(self._targets, self._moments, strict=True)):
            (mean, *ends), y = results[:, t].T, values[name]
            is_inside = [(ends[0] <= y) & (y <= ends[1])] if ends else []
            errors = np.column_stack([y - mean, np.abs(y - mean), *is_inside])
            moments.update(errors, y, values[self._weight] if self._weight else None)

    def text(self) -> str:
        if not (n := self._moments[0].n_samples):
            raise ValueError("there are no rows to score")
        mean = np.array([moments.mean for moments in self._moments]).T
        variance = np.array([moments.scatter.diagonal() for moments in self._moments]).T / n
        mse = variance[0] + mean[0] ** 2
        scores = {
            "R²": 1 - mse / np.where(variance[-1] > 0, variance[-1], np.nan),
            "RMSE": np.sqrt(mse),
            "MAE": mean[1],
            "mean error": mean[0],
        }
        for coverage in mean[2:-1]:
            scores[f"inside {100 * self._predictor.level:g}%"] = coverage
        return as_text([Block("Scores", {"n": n}, self._targets, scores)], [])
