"""Scoring a model's predictions for a table, in flat memory."""

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._cli.predictions import Predictor
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.frames import frame_of
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.values import Mask, Values
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock
from bayeslin._results.family import BINOMIAL
from bayeslin._results.layout import Block, as_text
from bayeslin._results.moments import Moments
from bayeslin._results.scores import deviances
from bayeslin._scan.tables import numbers_in


class Scorer:
    """Every score is a mean or a scatter, so it keeps the moments of each target's errors."""

    def __init__(self, predictor: Predictor, targets: list[str] | None, weight: str | None) -> None:
        self._predictor, self._weight = predictor, weight
        columns, design = predictor.target_columns(targets), predictor.schema.features.design
        self._targets = list(predictor.schema.target_names) if design else columns
        self._others = [*columns, weight] if weight else columns
        self._moments = [Moments() for _ in self._targets]
        self._likelihood = predictor.fit.likelihood
        # The interval of a single yes or no is for its chance.
        self._has_coverage = self._likelihood.name != BINOMIAL or "trials" in predictor.roles
        self.n_dropped = 0

    def request(self, text: TextOptions) -> Request:
        return self._predictor.request(text, numbers=self._others)

    def _numbers(self, column: Values, name: str, block: RowBlock) -> Floats:
        if name == self._weight:
            return numbers_in(column, name, block.where)[0]
        return self._predictor.outcomes(column, name, block.where)

    def _deviances(self, block: RowBlock, gaps: Mask, means: Floats, y: Floats) -> Floats:
        if np.isnan(means).any():
            raise ValueError(
                "some rows have no forecast, as in an absorbed level that the fit left out. Leave "
                "them out here too"
            )
        name = self._predictor.roles.get("trials")
        trials = block.column(name).array[~gaps] if name else None
        return deviances(self._likelihood, means, y, trials)

    def add(self, block: RowBlock) -> None:
        gaps, forecast = self._predictor.forecast(block, self._others)
        columns = {name: block.column(name) for name in self._others}
        values = {
            name: self._numbers(column, name, block)[~gaps] for name, column in columns.items()
        }
        advice = None if self._predictor.allows_gaps else TO_DROP
        refuse_bad_value(block, columns, weight=self._weight, if_missing=advice)
        features = self._predictor.schema.features
        if (design := features.design) and not features.preparation.labels:
            kept, where = without_rows(columns, block.where, gaps)
            left = target_columns(design, frame_of(kept, len(forecast[0])), where)
            values |= dict(zip(self._targets, left, strict=True))
        self.n_dropped += int(gaps.sum())
        for t, (name, moments) in enumerate(zip(self._targets, self._moments, strict=True)):
            (mean, *ends), y = (part[:, t] for part in forecast), values[name]
            is_inside = [(ends[0] <= y) & (y <= ends[1])] if ends and self._has_coverage else []
            errors = np.column_stack([y - mean, np.abs(y - mean), *is_inside])
            if not self._likelihood.is_gaussian:
                errors = np.column_stack([errors, self._deviances(block, gaps, mean, y)])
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
        coverages = mean[2:-1]
        if not self._likelihood.is_gaussian:
            scores["mean deviance"], coverages = mean[-2], mean[2:-2]
        for coverage in coverages:
            scores[f"inside {100 * self._predictor.level:g}%"] = coverage
        return as_text([Block("Scores", {"n": n}, self._targets, scores)], [])
