"""The levels of categoricals that were fitted as terms by level, as coefficients again."""

from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.keys import UNSEEN
from bayeslin._columns.schema import CATEGORY, Column, FeatureSet
from bayeslin._columns.sparse import read_sparse
from bayeslin._columns.values import Values
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.mixed import MixedEstimate

_CELLS_AT_ONCE = 2**22


class _SpeltOutPosterior:
    """One target's parameters, each of which is a weighted sum of the fit's and of its effects.

    It answers the questions about single parameters and contrasts that a core posterior does.
    """

    def __init__(
        self,
        inner: _core.Posterior,
        levels: _core.LevelCoefficients,
        sums: Any,
        *,
        has_intercept: bool,
        is_robust: bool,
    ) -> None:
        self._inner, self._levels, self._sums, self._is_robust = inner, levels, sums, is_robust
        self.has_intercept, self.dof, self.accuracy = has_intercept, inner.dof, inner.accuracy
        self.weight = inner.weight
        self._n_inner = len(inner.mean())
        self._means = np.concatenate([inner.mean(), levels.mean()])
        self.coef = self.mean()[has_intercept:]
        self._is_unknown = np.diff(sums.indptr) == 0  # a declared level that no row had
        dropped = sums[:, [j + inner.has_intercept for j in inner.dropped]].nonzero()[0]
        self.dropped = sorted(int(j) - has_intercept for j in dropped)

    def mean(self) -> Floats:
        return self._sums @ self._means

    def deviations(self) -> Floats:
        return np.where(self._is_unknown, np.inf, self._deviations(self._sums))

    def contrasts(self, combinations: Any) -> Floats:
        """Return the estimate and the deviation of each row's sum. The rows may be sparse."""
        from scipy.sparse import csr_array

        weights = csr_array(combinations)
        sums, is_unknown = weights @ self._sums, abs(weights) @ self._is_unknown > 0
        deviations = np.where(is_unknown, np.inf, self._deviations(sums))
        return np.column_stack([sums @ self._means, deviations])

    def _deviations(self, sums: Any) -> Floats:
        """A level has no robust error of its own, so under those it gets NaN."""
        step = _CELLS_AT_ONCE // (self._n_inner + 1)
        blocks = (sums[first : first + step] for first in range(0, sums.shape[0], step))
        found = np.concatenate(
            [self._levels.deviations(read_sparse(each, "csr"), sums.shape[1]) for each in blocks]
        )
        if self._is_robust:
            found[abs(sums[:, self._n_inner :]).sum(axis=1) > 0] = np.nan
        return found


class SpeltOutEstimate(DenseEstimate):
    """It answers for the parameters alone. Rows are forecast by the estimate that it shows."""

    def __init__(self, inner: DenseEstimate, features: FeatureSet, *, is_robust: bool) -> None:
        self._inner, self._apart = inner, features.apart
        is_absorbed = isinstance(inner, AbsorbedEstimate)
        self.n_absorbed = inner.n_absorbed if len(inner.factors) > len(self._apart) else 0
        has_intercept = inner.has_intercept
        if isinstance(inner, AbsorbedEstimate):
            has_intercept = inner.absorbed.has_intercept and not self.n_absorbed
            cores = [
                _core.LevelCoefficients(inner.absorbed.core, part, t)
                for t, part in enumerate(inner.posteriors)
            ]
        else:
            assert isinstance(inner, MixedEstimate)
            cores = [_core.LevelCoefficients(inner.core, inner.posteriors[0])]
        # With no constant beside them, the levels of the first categorical supply it.
        self._whole = None if has_intercept or self.n_absorbed else self._apart[0]
        self.features = features.with_columns(
            column._replace(is_apart=False, drops_first=is_absorbed and column.name != self._whole)
            if column.is_apart
            else column
            for column in features.columns
        )
        self._baselines: dict[str, int] = {}  # among each absorbed factor's keys
        sums = self._sums(features, has_intercept)
        self.posteriors = [
            _SpeltOutPosterior(  # type: ignore[misc]
                part, core, sums, has_intercept=has_intercept, is_robust=is_robust
            )
            for part, core in zip(inner.posteriors, cores, strict=True)
        ]

    def _codes(self, column: Column) -> Any:
        levels = Values(CATEGORY, np.arange(len(column.levels)), column.levels)
        return self._inner.factors[column.name].codes_of({column.name: levels}, len(column.levels))

    def _sums(self, features: FeatureSet, has_intercept: bool) -> Any:
        """Return the weights of each parameter that is shown, on the fit's and then the effects."""
        from scipy.sparse import csr_array

        inner, is_absorbed = self._inner, isinstance(self._inner, AbsorbedEstimate)
        ends = np.cumsum([features.width + inner.has_intercept, *map(len, inner.factors.values())])
        starts = dict(zip(inner.factors, ends, strict=False))
        codes = {column.name: self._codes(column) for column in features.columns if column.is_apart}
        if is_absorbed:
            self._baselines = {name: int(each[each != UNSEEN][0]) for name, each in codes.items()}
        bases = {name: starts[name] + code for name, code in self._baselines.items()}
        entries: list[tuple[Any, Any, int]] = []  # rows, columns and their weight
        if has_intercept:
            entries += [([0], j, 1) for j in bases.values()] if is_absorbed else [([0], 0, 1)]
        placed = zip(self.features.starts, features.starts, self.features.columns, strict=True)
        for shown, own, column in placed:
            rows = has_intercept + shown + np.arange(column.width)
            if column.name not in codes:
                entries.append((rows, inner.has_intercept + own + np.arange(column.width), 1))
                continue
            levels = codes[column.name][column.drops_first :]
            rows = rows[levels != UNSEEN]
            entries.append((rows, starts[column.name] + levels[levels != UNSEEN], 1))
            if column.drops_first:
                entries.append((rows, bases[column.name], -1))
            elif column.name == self._whole:
                entries += [(rows, j, 1) for name, j in bases.items() if name != column.name]
        rows, columns, weights = np.hstack([np.broadcast_arrays(*entry) for entry in entries])
        shape = has_intercept + self.features.width, ends[-1]
        return csr_array((weights.astype(float), (rows, columns)), shape=shape)

    def intercept(self) -> list[float]:
        if not isinstance(inner := self._inner, AbsorbedEstimate):
            return inner.intercept()
        effects = inner.effects()
        at_baselines = sum(effects[name][:, code] for name, code in self._baselines.items())
        return list((np.array(inner.intercept()) + at_baselines) * inner.absorbed.has_intercept)
