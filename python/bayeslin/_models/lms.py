"""Least mean squares."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import flag, integer, number
from bayeslin._columns.inputs import Batch, read_batch
from bayeslin._columns.schema import Schema
from bayeslin._estimators.point import PointEstimate, _LinearEstimator
from bayeslin._estimators.protocol import Fitted
from bayeslin._scan.passes import SourcePasses
from bayeslin._scan.pieces import Piece, WholeBatches

Self = TypeVar("Self", bound="LMS")
_NO_WEIGHT = "there is nothing to fit: sample_weight is zero for all rows"


class LMS(_LinearEstimator):
    """The least-mean-squares rule, w += η Σ (y - xᵀw) x, summed over each mini-batch.

    It needs O(d) memory, and O(non-zeros) time for a sparse row. Rows are taken in the order given.
    Centre and scale dense features first: the rule learns very slowly when they are far from zero.

    Parameters
    ----------
    learning_rate : float, optional
        η. By default, a quarter of the inverse of the largest Σ‖x‖² of any batch so far, which is
        stable at any scale. A rate that diverges is an error that suggests a stable one.
    batch_size : int
        A batch does not span calls or epochs, so the last of each may be short.
    n_epochs : int
        Passes over the rows in ``fit`` and ``fit_source``. ``partial_fit`` makes one.
    normalized : bool
        Divide each row's term by its ‖x‖².
    fit_intercept : bool
        The intercept is the coefficient of a feature that is always 1, and counts in ‖x‖².

    Attributes
    ----------
    coef_, intercept_, learning_rate_

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> bl.LMS().fit(X, X @ [1.0, -2.0]).coef_.round(3)
    array([ 1., -2.])
    """

    _takes_sparse = True
    _detail_names = ("learning_rate", "largest_target", "largest_energy")

    def __init__(
        self,
        learning_rate: float | None = None,
        *,
        batch_size: int = 1,
        n_epochs: int = 10,
        normalized: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.normalized = normalized
        self.fit_intercept = fit_intercept

    def fit(self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start from zero, make ``n_epochs`` passes, and return this estimator.

        A weight multiplies its row's term.
        """
        with self._changing():
            batch = self._read(X, y, sample_weight, "csr")
            if batch.weight and not batch.weight.to_array().any():
                raise ValueError(_NO_WEIGHT)
            self._train(batch, None, integer(self.n_epochs, "n_epochs", least=1))
        return self

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these rows, from the present coefficients."""
        with self._changing():
            known = self._fitted.schema if self._fitted else None
            batch = read_batch(X, y, sample_weight, known, sparse="csr", owner=type(self).__name__)
            if known or batch.n_rows > 0:
                self._train(batch, self._fitted, 1)
        return self

    def _fit_source(self, rows: SourcePasses) -> Fitted:
        epochs, options = integer(self.n_epochs, "n_epochs", least=1), self._options(1)
        if epochs > 1:
            rows.require_repeat(f"LMS makes n_epochs={epochs} passes")
        fitted: Fitted | None = None
        has_weight = False

        def train(piece: Piece) -> None:
            nonlocal fitted, has_weight
            fitted = self._trained(fitted, piece.schema, piece.data, None, options)
            has_weight = has_weight or not piece.weight or bool(piece.weight[0][0].any())

        for _ in range(epochs):
            batches = WholeBatches(int(self.batch_size), train)
            rows.each(batches.add)
            batches.finish()
        if not has_weight:
            raise ValueError(_NO_WEIGHT)
        assert fitted
        return fitted

    def _options(self, epochs: int) -> _core.LmsOptions:
        rate = self.learning_rate
        return _core.LmsOptions(
            None if rate is None else number(rate, "learning_rate", above=0),
            integer(self.batch_size, "batch_size", least=1),
            epochs,
            flag(self.normalized, "normalized"),
            flag(self.fit_intercept, "fit_intercept"),
        )

    def _train(self, batch: Batch, before: Fitted | None, epochs: int) -> None:
        options, sparse = self._options(epochs), batch.features.sparse
        self._fitted = self._trained(before, batch.schema, batch.data, sparse, options)

    def _trained(
        self,
        before: Fitted | None,
        schema: Schema,
        data: _core.Data,
        sparse: _core.Sparse | None,
        options: _core.LmsOptions,
    ) -> Fitted:
        targets = schema.n_targets
        if before:
            coef, intercept, details = before.result
            # A new level was zero in every row so far, so its coefficient has not moved.
            if (sources := schema.features.sources_in(before.schema.features)) is not None:
                coef = np.column_stack([coef, np.zeros(targets)])[:, sources]
            peaks, energy = details["largest_target"], details["largest_energy"][0]
            state = _core.Lms(coef.T, intercept, peaks, energy)
        else:
            zeros = np.zeros(targets)
            state = _core.Lms(np.zeros((schema.features.width, targets)), zeros, zeros, 0.0)
        state = state.trained(data, sparse, options)
        details = {
            "learning_rate": np.full(targets, float(self.learning_rate or state.default_rate)),
            "largest_target": state.largest_target,
            "largest_energy": np.full(targets, state.largest_energy),
        }
        estimate = PointEstimate(state.coef.T, state.intercept, details)
        return Fitted(schema, None, estimate, n_dropped=before.n_dropped if before else 0)

    @property
    def learning_rate_(self) -> Any:
        """The rate of the last step."""
        return self._detail("learning_rate")
