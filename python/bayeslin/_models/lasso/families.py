"""Posing a lasso under a family: its rows, its folds, and the fit that comes of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._base.arguments import integer
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema
from bayeslin._fitting.glm.census import Rows, take_census
from bayeslin._fitting.loop import fit_model
from bayeslin._fitting.model import Model
from bayeslin._fitting.priors import Priors
from bayeslin._models.lasso.family_path import FamilyProblem
from bayeslin._models.lasso.family_rows import FamilyRows
from bayeslin._models.lasso.folds import DEFAULT_FOLDS, Fold, splits_of, usable_splits
from bayeslin._models.lasso.problem import needs_rows
from bayeslin._results.family import NEGATIVE_BINOMIAL, TWEEDIE, FittedFamily, Likelihood
from bayeslin._results.fit import Fit
from bayeslin._scan.held import held_if_small
from bayeslin._scan.source import MemorySource, Source, source_of_rows


@dataclass
class _Interleaved:
    """Keeps the rows of one fold, or all the others. Row i is in fold i mod `n_folds`."""

    fold: int
    n_folds: int
    is_test: bool

    def __call__(self, chunk: Chunk) -> Chunk:
        is_in_fold = chunk.row_numbers % self.n_folds == self.fold
        return chunk.with_weights(chunk.frequencies() * (is_in_fold == self.is_test))


def _counted(counts: Any) -> Rows:
    return lambda chunk: chunk.with_weights(chunk.frequencies() * counts)


class FamilyLasso:
    def __init__(self, source: Source, likelihood: Likelihood, has_intercept: bool) -> None:
        if not source.chunk:  # a path takes dozens of passes
            source = held_if_small(source, take_census(source, likelihood).schema)
        if source.chunk and (chunk := source.chunk.as_sparse("csc")) is not source.chunk:
            source = MemorySource(chunk)
        if likelihood.name in (NEGATIVE_BINOMIAL, TWEEDIE) and not likelihood.shape:
            likelihood = likelihood._replace(shape=_learned_shape(source, likelihood))
        self._source, self._has_intercept = source, has_intercept
        self._rows = FamilyRows(source, likelihood)
        self.problem: Any = FamilyProblem(self._rows, has_intercept)

    @property
    def schema(self) -> Schema:
        return self._rows.census.schema

    def folds(self, cv: Any) -> Iterator[Fold]:
        """A number of folds interleaves the rows, so that a table sorted by y does no harm."""
        cv, chunk = DEFAULT_FOLDS if cv is None else cv, self._source.chunk
        if isinstance(cv, int | np.integer):
            if (count := integer(cv, "cv", least=2)) > self._source.n_seen:
                raise ValueError(f"cv={count} asks for more folds than there are rows")
            for k in range(count):
                yield self._fold(_Interleaved(k, count, False), _Interleaved(k, count, True))
            return
        assert chunk
        for train, test in usable_splits(splits_of(cv, chunk), chunk):
            yield self._fold(_counted(train), _counted(test))

    def _fold(self, train: Rows, test: Rows) -> Fold:
        fitted, held_out = (
            FamilyRows(self._source, self._rows.likelihood, rows) for rows in (train, test)
        )
        if not fitted.census.events:
            raise ValueError(
                "the rows outside one fold all have the same outcome. Use fewer folds, or give cv "
                "a splitter that spreads the rare outcome"
            )
        problem: Any = FamilyProblem(fitted, self._has_intercept)
        return Fold(problem, lambda path, _: held_out.mean_deviances(path.points))

    def finished(self, fit: Fit) -> Fit:
        """Give the fit its family."""
        census, likelihood, (coef,) = self._rows.census, self._rows.likelihood, fit.estimate.coef()
        sums = self._rows.sums(np.append(coef, fit.estimate.intercept()))
        if likelihood.learns_dispersion:
            spare = census.totals.rows - np.count_nonzero(coef) - self._has_intercept
            likelihood = likelihood._replace(dispersion=float(sums.pearson / max(spare, 1)))
        deviance = max(sums.loss - census.totals.least_loss, 0.0)
        family = FittedFamily(likelihood, deviance=deviance, observed=census.observed)
        return fit._replace(family=family)


def _learned_shape(source: Source, likelihood: Likelihood) -> float:
    """Return the θ or the power of the default Bayesian fit. Wide or sparse X is left out of it."""
    if (chunk := source.chunk) and needs_rows(chunk):
        source = source_of_rows(
            np.empty((chunk.n_rows, 0)),
            chunk.y.to_array()[:, 0],
            chunk.frequencies(),
            weight_kind="counts",
            offset=chunk.numbers("offset"),
        )
    fit = fit_model(Model(True, Priors(None), likelihood=likelihood), source).fit
    return float(fit.likelihood.shape)
