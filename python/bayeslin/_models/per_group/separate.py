"""The fits of all the groups under a family, which takes each group's rows in turn."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import DENSE_LEVELS, Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.wrappers import unfitted_copy
from bayeslin._models.per_group.keyed import STATUSES, KeyedFits
from bayeslin._persist.state import State, require_intact
from bayeslin._results.estimates import Prediction, Query
from bayeslin._results.family import FittedFamily
from bayeslin._results.fit import Fit
from bayeslin._results.fit_state import fit_state, restored_fit
from bayeslin._scan.source import MemorySource

_NO_ROWS, _REFUSED = (STATUSES.tolist().index(name) for name in ("no-rows", "refused"))


def _rows_by_group(codes: Codes) -> Iterator[tuple[int, Any]]:
    order = np.argsort(codes, kind="stable")
    for rows in filter(len, np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)):
        yield int(codes[rows[0]]), rows


class SeparateFits(KeyedFits):
    """`fits` has None for a group that could not be fitted."""

    def __init__(
        self,
        template: _MomentsEstimator,
        keys: Keys,
        schema: Schema,
        fits: list[Fit | None],
        counts: Floats,
    ) -> None:
        super().__init__(template, keys, schema)
        self._fits, self._counts, self.features = fits, counts, schema.features
        self.parameters = np.full((len(keys), 1, self.features.width + 1), np.nan)
        self.status = np.where(counts > 0, _REFUSED, _NO_ROWS).astype(np.int8)
        for code, fit in self._fitted():
            self.parameters[code, 0] = [*fit.estimate.coef()[0], fit.estimate.intercept()[0]]
            self.status[code] = 0

    def _fitted(self) -> list[tuple[int, Fit]]:
        return [(code, fit) for code, fit in enumerate(self._fits) if fit]

    @classmethod
    def fit(cls, template: _MomentsEstimator, chunk: Chunk, weight_kind: str) -> "SeparateFits":
        if many := chunk.schema.features.with_many_levels:
            raise ValueError(
                f"{many[0]!r} has over {DENSE_LEVELS:,} levels, which is too many to fit in each "
                "group. Make it one of the groups, or use one model with group terms"
            )
        # A target out of range is a fault of the whole table, and is refused by its row there.
        _core.outcome_census(template._likelihood._replace(shape=1.5).core, chunk.outcome())
        chunk.data.check()
        keys, codes = chunk.keys("groups")
        warn_of_key_spellings(keys)
        rows = chunk.copy()
        rows.roles = chunk.roles.without("groups")
        fits: list[Fit | None] = [None] * len(keys)
        counts, reason = np.zeros(len(keys)), ""
        for code, places in _rows_by_group(codes):
            group = rows.take(places).as_kind(weight_kind)
            counts[code] = group.frequencies().sum()
            try:
                fits[code] = template._fit_arrays(MemorySource(group)).result
            except ValueError as error:
                reason = reason or str(error)
        if not any(fits):
            raise ValueError(reason)
        found = cls(template, keys, chunk.schema, fits, counts)
        found._warn(reason, chunk.n_rows)
        return found

    def as_fit(self) -> Fit:
        return super().as_fit()._replace(family=FittedFamily(self._families[0].likelihood))

    def model(self, code: int, rules: Rules) -> Any:
        if not (fit := self._fits[code]):
            raise ValueError(
                f"group {self.keys[code]!r} has no fit: its status is {STATUSES[self.status[code]]}"
            )
        model = unfitted_copy(self.template).set_params(unseen=rules.unseen, missing=rules.missing)
        model._fitted = Fitted(self.schema, None, fit)
        return model

    def counts(self) -> Floats:
        return self._counts

    @cached_property
    def _families(self) -> list[FittedFamily]:
        """A group that has no fit borrows the first one's. Its forecasts are NaN either way."""
        found = {code: fit.family for code, fit in self._fitted() if fit.family}
        first = next(iter(found.values()))
        return [found.get(code, first) for code in range(len(self.keys))]

    @cached_property
    def _numbers(self) -> Floats:
        """For each group: the family's shape and dispersion, and the two terms of its excess."""
        return np.array([[*f.likelihood[2:], *(f.excess or (1, 0))] for f in self._families])

    def family_of_rows(self, family: FittedFamily, query: Query) -> FittedFamily:
        numbers = query.chunk.with_gaps(self._numbers[query.codes[0]])
        shape, dispersion, constant, slope = np.nan_to_num(numbers, nan=1.0).T
        likelihood = family.likelihood._replace(shape=shape, dispersion=dispersion)
        return family._replace(likelihood=likelihood, excess=(constant, slope))

    def _each(self, query: Query) -> Iterator[tuple[Any, Fit, Query]]:
        """Yield the rows of each group that has a fit, with that fit and those rows alone."""
        query.chunk.x.check()
        table = query.chunk.x.to_array()
        for code, rows in _rows_by_group(query.codes[0]):
            if fit := self._fits[code]:
                chunk = Chunk(array_rows(table[rows], "X"), query.chunk.schema)
                yield rows, fit._replace(family=None), Query(chunk, (), query.rules)

    def means(self, query: Query) -> Floats:
        mean = np.full((query.chunk.n_rows, 1), np.nan)
        for rows, fit, theirs in self._each(query):
            mean[rows] = fit.linear(theirs)
        for rows, fit, theirs in self._with_new_levels(query, mean):
            mean[rows] = fit.linear(theirs)
        return mean

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        mean, std, dof = np.full((3, query.chunk.n_rows, 1), np.nan)
        for rows, fit, theirs in self._each(query):
            mean[rows], std[rows], dof[rows] = fit.linear_predictive(theirs)
        for rows, fit, theirs in self._with_new_levels(query, mean):
            mean[rows], std[rows], _ = fit.linear_predictive(theirs)
        return Prediction(mean, std, dof)

    def uncertainty(self) -> tuple[Floats, Floats, Floats]:
        deviations = np.full_like(self.parameters, np.nan)
        noise, dof = np.full((2, len(self.keys), 1), np.nan)
        for code, fit in self._fitted():
            (part,) = fit.estimate.posteriors
            found = part.deviations()
            deviations[code, 0] = np.roll(found, -1) if part.has_intercept else [*found, 0]
            noise[code], dof[code] = part.noise_variance, part.dof
        return deviations, noise, dof

    def holds_rows(self) -> bool:
        return any(fit.holds_rows() for _, fit in self._fitted())

    def state(self) -> State:
        return {
            "estimator": self.template,
            "keys": self.keys.state(),
            "fits": [fit and fit_state(fit) for fit in self._fits],
            "counts": self._counts,
        }

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "SeparateFits":
        template, keys, counts = state["estimator"], Keys.from_state(state["keys"]), state["counts"]
        fits = [None if fit is None else restored_fit(fit) for fit in state["fits"]]
        require_intact(
            isinstance(template, _MomentsEstimator)
            and isinstance(counts, np.ndarray)
            and counts.shape == (len(keys),) == (len(fits),)
            and any(fits)
            and all(
                fit.schema == schema and not fit.is_gaussian and not fit.estimate.role
                for fit in filter(None, fits)
            ),
            "the fits of the groups",
        )
        return cls(template, keys, schema, fits, counts)
