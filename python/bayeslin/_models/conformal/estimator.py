"""Conformal intervals for any batch estimator."""

from typing import Any

from bayeslin import _core
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.schema import DENSE_LEVELS, Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.protocol import _Estimator
from bayeslin._estimators.wrappers import _Wrapper
from bayeslin._models.conformal.errors import by_folds, by_leverage, has_leverages
from bayeslin._persist.state import require_intact
from bayeslin._results.calibrated import ConformalIntervals
from bayeslin._results.fit import Fit
from bayeslin._results.posterior import Posterior, posterior_of
from bayeslin._results.questions import Forecasts, fit_of
from bayeslin._results.summary import Summary
from bayeslin._scan.source import MemorySource, Source

_NO_OFFSET = "Conformal takes no offset. Subtract it from the target"
_NOT_TAKEN = ("cluster", "offset", "trials")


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
    The intervals that ``summary`` gives the coefficients are the model's, and are not conformal.

    Leave-one-out errors are exact for least squares, ridge and Bayesian fits of constant noise.
    Other linear fits borrow the leverages of least squares, if they have 50 rows a feature or come
    from ``fit_source``. That takes two passes more than the model needs. The rest, and any fit of
    sparse X, of groups or of absorbed factors, is made again for each of ten folds, in memory.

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
    _refusal = (
        "model must be one of bayeslin's batch estimators, such as BayesianRegression(), not {}. "
        "For a stream, use OnlineConformal"
    )

    def __init__(self, model: Any) -> None:
        self.model = model

    def _can_wrap(self, inner: _Estimator) -> bool:
        return not isinstance(inner, Conformal)

    @property
    def _sparse_form(self) -> str | None:  # type: ignore[override]
        return self._inner._sparse_form

    @property
    def _roles(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(role for role in self._inner._roles if role not in _NOT_TAKEN)

    @property
    def _needs_features(self) -> bool:  # type: ignore[override]
        return self._inner._needs_features

    def _given(self, **roles: object) -> dict[str, Any]:
        if roles.get("cluster") is not None:
            raise TypeError(
                "Conformal takes no cluster: it leaves out one row at a time, as if the rows were "
                "independent. Wrap a HierarchicalRegression"
            )
        self._likelihood.require_gaussian("Conformal", 'its noise="auto" checks the intervals')
        if getattr(self._rule_owner, "instruments", None):
            raise TypeError("Conformal is for forecasts, and takes no model with instruments")
        if roles.get("offset") is not None:
            raise TypeError(_NO_OFFSET)
        return self._inner._given(**roles)

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        if formula.offsets:
            raise ValueError(_NO_OFFSET)
        super()._check_formula(formula, has_intercept=has_intercept)

    def _read_arrays(
        self, X: object, y: object, sample_weight: object, roles: dict[str, Any]
    ) -> MemorySource:
        return self._inner._read_arrays(X, y, sample_weight, roles)

    def _check_before_reading(self) -> None:
        self._inner._check_before_reading()

    def _fit_arrays(self, source: MemorySource) -> Fitted:
        model = self._new_inner()
        model._keep(fitted := model._fit_arrays(source), source.n_dropped)
        if has_leverages(fit_of(model), source.chunk):
            intervals = by_leverage(fitted, source)
        else:
            intervals = by_folds(self._new_inner()._fit_arrays, source.chunk)
        return Fitted(fitted.schema, None, _calibrated(model, intervals))

    def _fit_rows(self, source: Source) -> Fitted:
        model = self._new_inner()
        source.require_repeat("Conformal needs further passes, to measure each row's error")
        has_factors = not source.roles.keys().isdisjoint({"groups", "absorb"})
        if has_factors and not source.chunk:
            raise TypeError(
                "Conformal fits a model of groups, or of absorbed factors, once for each of ten "
                "folds, and needs the rows in memory for that. Give it one frame"
            )
        model._keep(fitted := model._fit_rows(source), source.n_dropped)
        if fitted.schema.features.apart and not source.chunk:
            raise TypeError(
                f"Conformal fits a categorical of over {DENSE_LEVELS:,} levels once for each of "
                "ten folds, and needs the rows in memory for that. Give it one frame"
            )
        if source.chunk and fit_of(model).estimate.role:
            intervals = by_folds(self._new_inner()._fit_rows, source.chunk)
        else:
            intervals = by_leverage(fitted, source)
        return Fitted(fitted.schema, None, _calibrated(model, intervals))

    @property
    def model_(self) -> Any:
        return self._result.details["model"]

    def _summarise(self, level: float, notes: list[str]) -> Summary:
        fit = self._result
        assert fit.intervals
        summary: Summary = fit.details["model"]._summarise(level, [*notes, fit.intervals.note()])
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
