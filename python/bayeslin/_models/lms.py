"""Least mean squares."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, integer, number
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._columns.inputs import Batch, read_batch
from bayeslin._columns.schema import Schema
from bayeslin._estimators.point import PointEstimate, _LinearEstimator
from bayeslin._estimators.protocol import Fitted
from bayeslin._scan.passes import SourcePasses
from bayeslin._scan.pieces import Piece, WholeBatches
from bayeslin._scan.samples import RunningSample, batch_sample

Self = TypeVar("Self", bound="LMS")
_NO_WEIGHT = "there is nothing to fit: sample_weight is zero for all rows"

# For noticing a fit that has stopped short.
_GLANCE = 64  # rows that show whether any feature is learned slowly
_SAMPLE = 2048  # rows that then show how much that costs
_SAMPLE_CELLS = 2**18  # a few milliseconds of work
_SPARSE_COLUMNS = 64  # the fullest. The others have too few values in a sample to judge by
_ENOUGH_DECAY = 2  # an error that has shrunk by e² leaves under 2% of its square
_BADLY_SCALED = 0.01  # of the mean curvature. A stated rate may stop short of the rest on purpose
_MISSED_SHARE = 0.05  # of the variance of y: less is not worth a warning


class LMS(_LinearEstimator):
    """The least-mean-squares rule, w += η Σ (y - xᵀw) x, summed over each mini-batch.

    It needs O(d) memory, and O(non-zeros) time for a sparse row. Rows are taken in the order given.
    Centre and scale dense features first: the rule learns very slowly when they are far from zero.
    ``fit`` and ``fit_source`` warn when that has left much of y unexplained.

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
            fitted = self._train(batch, None, integer(self.n_epochs, "n_epochs", least=1))
            self._check_progress(fitted, batch.n_rows, partial(batch_sample, batch))
            self._fitted = fitted
        return self

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these rows, from the present coefficients."""
        with self._changing():
            known = self._fitted.schema if self._fitted else None
            batch = read_batch(X, y, sample_weight, known, sparse="csr", owner=type(self).__name__)
            if known or batch.n_rows > 0:
                self._fitted = self._train(batch, self._fitted, 1)
        return self

    def _fit_source(self, rows: SourcePasses) -> Fitted:
        epochs, options = integer(self.n_epochs, "n_epochs", least=1), self._options(1)
        if epochs > 1:
            rows.require_repeat(f"LMS makes n_epochs={epochs} passes")
        fitted: Fitted | None = None
        has_weight, n_rows, sample = False, 0, RunningSample(_SAMPLE)

        def train(piece: Piece) -> None:
            nonlocal fitted, has_weight
            fitted = self._trained(fitted, piece.schema, piece.data, options)
            has_weight = has_weight or not piece.weight or bool(piece.weight[0][0].any())
            if not n_rows:  # which the first epoch counts
                sample.add(piece)

        for _ in range(epochs):
            batches = WholeBatches(int(self.batch_size), train)
            rows.each(batches.add)
            batches.finish()
            n_rows = sample.n_seen
        if not has_weight:
            raise ValueError(_NO_WEIGHT)
        assert fitted
        self._check_progress(fitted, n_rows, sample.rows)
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

    def _train(self, batch: Batch, before: Fitted | None, epochs: int) -> Fitted:
        return self._trained(before, batch.schema, batch.data, self._options(epochs))

    def _trained(
        self, before: Fitted | None, schema: Schema, data: _core.Data, options: _core.LmsOptions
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
        state = state.trained(data, options)
        details = {
            "learning_rate": np.full(targets, float(self.learning_rate or state.default_rate)),
            "largest_target": state.largest_target,
            "largest_energy": np.full(targets, state.largest_energy),
        }
        estimate = PointEstimate(state.coef.T, state.intercept, details)
        return Fitted(schema, None, estimate, n_dropped=before.n_dropped if before else 0)

    def _check_progress(
        self, fitted: Fitted, n_rows: int, sample: Callable[[int], tuple[Any, Floats, Floats]]
    ) -> None:
        """Warn if features that the rule learns slowly would explain much more of y."""
        coef, intercept, details = fitted.result
        training = details["learning_rate"][0] * n_rows * int(self.n_epochs)
        count = _GLANCE
        while True:
            x, y, weights = sample(count)
            columns, values = _judged_columns(x)
            with np.errstate(all="ignore"):
                is_slow = self._is_slow(values, weights, training * weights.mean())
            if not is_slow.any():
                return
            most = min(_SAMPLE_CELLS // len(is_slow), _SAMPLE, n_rows)
            if count > _GLANCE or most <= count:
                break
            count = most
        slow = np.column_stack([values, np.ones(len(y))])[:, is_slow]
        with np.errstate(all="ignore"):
            errors = y - x @ coef.T - intercept
            shares, leaders = _missed_shares(slow, errors, y, weights, self.fit_intercept, n_rows)
        if shares.max() > _MISSED_SHARE:
            leader = np.flatnonzero(is_slow)[leaders[shares.argmax()]]
            features = fitted.schema.features
            if leader == len(columns):
                name = "the intercept"
            else:
                name = repr(features.labels[leader] if features.columns else f"x{columns[leader]}")
            warn(
                f"LMS has stopped far short of the least-squares fit: it learns {name} too slowly. "
                "Centre and scale the features, raise n_epochs, or use LeastSquares",
                ConvergenceWarning,
            )

    def _is_slow(self, x: Floats, weights: Floats, training: float) -> NDArray[np.bool_]:
        """For each column, and then the intercept.

        The error along a direction of curvature λ decays as exp(-λ η Σω). A coefficient moves with
        the intercept that offsets it, so its λ is var(x) / (1 + mean(x)²).
        """
        shares, one = weights / weights.sum(), float(self.fit_intercept)
        mean = one * (shares @ x)
        variance = shares @ np.square(x - mean)
        energy = variance.sum() + mean @ mean + one
        curvature = np.append(variance / (1 + mean**2), one)
        is_slow = curvature * training / (energy if self.normalized else 1) < _ENOUGH_DECAY
        if self.learning_rate is not None:
            is_slow &= curvature < _BADLY_SCALED * energy / len(curvature)
        return is_slow & np.append((x != one * x[0]).any(axis=0), bool(one))

    @property
    def learning_rate_(self) -> Any:
        """The rate of the last step."""
        return self._detail("learning_rate")


def _judged_columns(x: Any) -> tuple[Any, Floats]:
    """The numbers of the columns to look at, and their values."""
    if isinstance(x, np.ndarray):
        return range(x.shape[1]), x
    x = x.tocsr()
    present, counts = np.unique(x.indices, return_counts=True)
    columns = present[np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS]]
    return columns, x[:, columns].toarray()


def _missed_shares(
    x: Floats, errors: Floats, y: Floats, weights: Floats, has_intercept: bool, n_rows: int
) -> tuple[Floats, NDArray[np.intp]]:
    """For each target, the share of its variance that x would remove, and the best column for it.

    That is one exact step down the gradient of the standardised columns, so never too much.
    """
    shares = weights / weights.sum()
    roots, is_constant = np.sqrt(shares)[:, None], (x == x[0]).all(axis=0)
    x = roots * (x - (shares @ x) * (has_intercept & ~is_constant))
    x, errors = x / np.linalg.norm(x, axis=0), roots * errors
    gradient = np.nan_to_num(x, copy=False).T @ errors
    gains = np.square(np.square(gradient).sum(axis=0) / np.linalg.norm(x @ gradient, axis=0))
    if len(y) < n_rows:  # twice what a sample would show by chance
        gains -= 2 * x.shape[1] * shares.max() * np.square(errors).sum(axis=0)
    variance = shares @ np.square(y - has_intercept * (shares @ y))
    return np.nan_to_num(gains / variance), np.abs(gradient).argmax(axis=0)
