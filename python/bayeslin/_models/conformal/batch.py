"""Conformal intervals for any batch estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._columns.inputs import read_batch
from bayeslin._columns.schema import Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.protocol import _Estimator
from bayeslin._estimators.wrappers import _Wrapper, unfitted_copy
from bayeslin._models.conformal.errors import (
    by_folds,
    by_leverage,
    has_rows_to_spare,
    is_linear,
    leaves_out_exactly,
)
from bayeslin._persist.state import require_intact
from bayeslin._results.calibrated import ConformalIntervals
from bayeslin._results.fit import Fit
from bayeslin._results.posterior import Posterior, posterior_of
from bayeslin._results.questions import Forecasts, fit_of
from bayeslin._results.summary import Summary
from bayeslin._scan.passes import BatchPasses


def _given(**arguments: object) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


class Conformal(_Wrapper, Forecasts):
    """Intervals from the errors that a model makes on rows it has not seen, whatever their shape.

    They widen where the errors are larger, shift where the model is off, and treat the two tails
    apart. No row is spent on a split: each is forecast from all the others.

    Parameters
    ----------
    model : estimator
        Any of this library's batch estimators. A copy of it is fitted.

    Attributes
    ----------
    model_ : estimator
        The fitted copy.

    Notes
    -----
    If new rows are exchangeable with the fitted ones, an interval holds y with at least the chance
    ``level``, but for what one row more or less changes in the fit. Coverage within a part of the
    rows is measured, and not guaranteed. Under drift, use `OnlineConformal`.

    Each end of an interval is missed with half the remaining chance. With fewer than
    2 / (1 - ``level``) - 1 rows in the fit, the ends are infinite. Where the model is far off, an
    interval need not hold its prediction. No std lies behind the intervals, so a forecast's is NaN.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(1, 10, size=(20_000, 1))
    >>> y = x[:, 0] * rng.exponential(size=20_000)
    >>> safe = bl.Conformal(bl.LeastSquares()).fit(x, y)
    >>> np.round(safe.predict_interval([[2.0], [4.0]])).T
    array([[ 0.,  6.],
           [ 0., 12.]])
    """

    _inner_name = "model"

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return getattr(self.model, "_takes_sparse", False)

    @property
    def _asides(self) -> tuple[str, ...]:  # type: ignore[override]
        roles = self.model._asides if isinstance(self.model, _Estimator) else ()
        return tuple(role for role in roles if role in ("noise_scale", "groups"))

    def _new_model(self) -> Any:
        if not isinstance(self.model, _Estimator) or isinstance(self.model, Conformal):
            advice = ". For a stream, use OnlineConformal" * hasattr(type(self.model), "run")
            given = (
                "the class itself" if isinstance(self.model, type) else type(self.model).__name__
            )
            raise TypeError(
                f"model must be one of bayeslin's estimators, such as BayesianRegression(), not "
                f"{given}{advice}"
            )
        self.model._require_no_formula()
        return unfitted_copy(self.model)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
    ) -> "Conformal":
        """Fit the model on these rows, measure its errors, and return this estimator.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            As in `BayesianRegression.fit`.
        groups : optional
            For a model of groups, as its own ``fit`` takes them.

        Notes
        -----
        Leave-one-out errors are exact for least squares, ridge and Bayesian fits of constant noise.
        Other linear fits borrow the leverages of least squares if they have 50 rows a feature. The
        rest, and any fit of sparse X or of groups, is made again for each of ten folds.
        """
        per_row = _given(noise_scale=noise_scale, groups=groups)
        with self._changing():
            model = self._new_model().fit(X, y, sample_weight, **per_row)
            calibrated = None
            if is_linear(model, per_row) and not hasattr(X, "nnz"):
                batch = read_batch(X, y, sample_weight, rules=model._rules, noise_scale=noise_scale)
                n_rows = np.count_nonzero(batch.weight.to_array()) if batch.weight else batch.n_rows
                if leaves_out_exactly(model) or has_rows_to_spare(model, int(n_rows)):
                    calibrated = by_leverage(model, BatchPasses(batch))
            self._keep(model, calibrated or by_folds(model, X, y, sample_weight, per_row))
        return self

    def fit_source(
        self, source: object, target: str | Sequence[str] | None = None, **options: Any
    ) -> "Conformal":
        """Fit on a table of any size, in flat memory, in two passes more than the model needs.

        A fit that has no exact leave-one-out errors borrows the leverages of least squares,
        however few the rows are.

        Parameters
        ----------
        source, target
            As in `scan`.
        **options
            Those of the model's ``fit_source``.
        """
        with self._changing():
            model = self._new_model()
            if options.get("absorb") is not None:
                raise TypeError(
                    "Conformal takes no absorbed factors. Make them categorical features, or wrap "
                    "a HierarchicalRegression"
                )
            if options.get("cluster") is not None:
                raise TypeError(
                    "Conformal takes no cluster: it leaves out one row at a time, as if the rows "
                    "were independent. Wrap a HierarchicalRegression"
                )
            if not is_linear(model, {}):
                raise TypeError(
                    "Conformal fits a model of groups once for each of ten folds, and needs the "
                    "rows in memory for that. Use its fit, or give bayeslin.fit one frame"
                )
            rows = model._source_passes(source, target, **options)
            rows.require_repeat("Conformal needs further passes, to measure each row's error")
            self._keep(model, by_leverage(model._fit_passes(rows), rows))
        return self

    def _keep(self, model: _Estimator, intervals: ConformalIntervals) -> None:
        self._fitted = Fitted(
            model._schema, None, _calibrated(model, intervals), n_dropped=model.n_dropped_
        )

    @property
    def model_(self) -> Any:
        return self._result.details["model"]

    def summary(self, level: float = 0.9) -> Summary:
        """Return the model's summary. The intervals of its coefficients are not conformal.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        fit = self._result
        assert fit.intervals
        summary: Summary = fit.details["model"].summary(level)
        summary._notes.append(fit.intervals.note())
        return summary

    def _result_state(self, result: Fit) -> object:
        assert isinstance(result.intervals, ConformalIntervals)
        smoother, calibrations, is_scaled = result.intervals
        return {
            "model": result.details["model"],
            "smoother": smoother and posterior_of(smoother),
            "calibrations": [calibration.state() for calibration in calibrations],
            "is_scaled": is_scaled,
        }

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        model, saved, is_scaled = state["model"], state["smoother"], state["is_scaled"]
        require_intact(
            isinstance(model, _Estimator)
            and not isinstance(model, Conformal)
            and model.__sklearn_is_fitted__()
            and model._schema == schema
            and isinstance(saved, Posterior | None)
            and type(is_scaled) is bool,
            "the fit",
        )
        smoother = None if saved is None else fit_of(saved)
        calibrations = list(map(_core.Calibration.from_state, state["calibrations"]))
        width = smoother.schema.features.width if smoother else 1
        require_intact(
            [calibration.features for calibration in calibrations] == [width] * schema.n_targets
            and (not smoother or smoother.schema.n_targets == schema.n_targets),
            "the calibration",
        )
        return _calibrated(model, ConformalIntervals(smoother, calibrations, is_scaled))


def _calibrated(model: _Estimator, intervals: ConformalIntervals) -> Fit:
    fit = fit_of(model)
    return fit._replace(intervals=intervals, details={**fit.details, "model": model})
