"""Conformal intervals for any batch estimator."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._columns.inputs import array_rows, read_batch
from bayeslin._columns.keys import Keys
from bayeslin._columns.scales import NEEDS_SCALES
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._estimators.protocol import Fitted, _Estimator
from bayeslin._estimators.wrappers import _Wrapper, unfitted_copy
from bayeslin._models.conformal.errors import (
    Calibrated,
    by_folds,
    by_leverage,
    has_rows_to_spare,
    is_linear,
    leaves_out_exactly,
    predict,
    read_scales,
)
from bayeslin._persist.state import require_intact
from bayeslin._results.forecast import Forecast, without_std
from bayeslin._results.posterior import Posterior
from bayeslin._results.summary import Summary
from bayeslin._scan.passes import BatchPasses


@lru_cache(maxsize=16)  # they cost far more than a row's interval
def _ends(calibration: _core.Calibration, smoother: _core.Posterior | None, level: float) -> Floats:
    """Ranks take the errors for independent. A ratio of t quantiles makes up for that."""
    from scipy.special import stdtrit

    ends = calibration.ends(level)
    if smoother:
        n, tail = max(smoother.weight, 1), (1 - level) / 2
        ends[:, 1:] *= stdtrit(_core.independent_errors(smoother), tail) / stdtrit(n, tail)
    return ends


def _given(**arguments: object) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


class Conformal(_Wrapper[Calibrated]):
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
            self._keep(calibrated or by_folds(model, X, y, sample_weight, per_row))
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
            self._keep(by_leverage(model._fit_passes(rows), rows))
        return self

    def _keep(self, calibrated: Calibrated) -> None:
        model = calibrated.model
        self._fitted = Fitted(model._schema, None, calibrated, n_dropped=model.n_dropped_)

    @property
    def model_(self) -> Any:
        return self._result.model

    @property
    def _coef_features(self) -> FeatureSet:
        return self.model_._coef_features

    @property
    def _forecast_keys(self) -> Sequence[Keys]:
        return getattr(self.model_, "_forecast_keys", ())

    def _forecaster(self, model: Any) -> Any:
        """The fitted model, under the rules for new levels and gaps that are set now."""
        rules = {name: self._rule(name) for name in ("unseen", "missing")}
        if all(model._rule(name) == rule for name, rule in rules.items()):
            return model
        twin = _Estimator.__new__(type(model))
        vars(twin).update(vars(model))
        if isinstance(model, _Wrapper):
            setattr(twin, model._inner_name, unfitted_copy(model._inner).set_params(**rules))
            return twin
        return twin.set_params(**rules)

    def predict(self, X: ArrayLike, *, groups: Any = None) -> Floats:
        """Return the model's own prediction for each row.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        groups : optional
            For a model of groups, as its own ``predict`` takes them.
        """
        return self._forecaster(self.model_).predict(X, **_given(groups=groups))

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row. Each end is missed with half the remaining chance.

        With fewer than 2 / (1 - ``level``) - 1 rows in the fit, the ends are infinite. Where the
        model is far off, an interval need not hold its prediction.

        Parameters
        ----------
        X, level, noise_scale
            As in `Posterior.predict_interval`.
        groups
            As in `Conformal.predict`.
        """
        level = number(level, "level", above=0, below=1)
        model, smoother, calibrations, is_scaled = self._result
        if is_scaled and noise_scale is None:
            raise ValueError(NEEDS_SCALES)
        means = predict(self._forecaster(model), X, _given(groups=groups))
        if smoother:
            smoother = smoother._under(self._forecast_rules)
            features = smoother._read(X, type(model).__name__, noise_scale)
            kept = slice(None) if features.kept is None else features.kept
            stds = smoother._means_and_stds(features._replace(kept=None), True)[1]
            with np.errstate(invalid="ignore"):
                spreads = stds / np.sqrt([part.noise_variance for part in smoother._parts])
        else:
            scales = read_scales(X, noise_scale, len(means), self._forecast_rules)
            kept = ~np.isnan(means[:, 0] + scales)
            spreads = np.broadcast_to(scales[kept, np.newaxis], means[kept].shape)
        ends = np.full((2, *means.shape), np.nan)
        for t, own in enumerate(calibrations):
            mean = means[kept, t]
            rows = features.rows if smoother else array_rows(mean, "X")
            scores = _ends(own, smoother._parts[t] if smoother else None, level)
            ends[:, kept, t] = own.interval(rows, mean, spreads[:, t], scores).T
        lower, upper = ends[..., 0] if model._schema.is_vector else ends
        return lower, upper

    def forecast(
        self,
        X: ArrayLike,
        level: float = 0.9,
        *,
        noise_scale: ArrayLike | None = None,
        groups: Any = None,
    ) -> Forecast:
        """Return each row's prediction and interval. No std lies behind those, so that is NaN.

        Parameters
        ----------
        X, level, noise_scale, groups
            As in `Conformal.predict_interval`.
        """
        ends = self.predict_interval(X, level, noise_scale=noise_scale, groups=groups)
        return without_std(self.predict(X, groups=groups), ends, level)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> float:
        """Return the model's R² on these rows.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        groups
            As in `Conformal.predict`.
        """
        return self._forecaster(self.model_).score(X, y, sample_weight, **_given(groups=groups))

    def summary(self, level: float = 0.9) -> Summary:
        """Return the model's summary. The intervals of its coefficients are not conformal.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        model, smoother, calibrations, _ = self._result
        summary = model.summary(level) if hasattr(model, "predict_interval") else model.summary()
        how = "leave-one-out" if smoother else "cross-validated"
        summary._notes.append(
            f"Forecasts have conformal intervals, from {calibrations[0].weight:,.0f} {how} errors."
        )
        return summary

    def _result_state(self, result: Calibrated) -> object:
        return result._asdict() | {"calibrations": [own.state() for own in result.calibrations]}

    def _restore_result(self, state: Any, schema: Schema) -> Calibrated:
        calibrations = [_core.Calibration.from_state(own) for own in state["calibrations"]]
        model, smoother, _, is_scaled = result = Calibrated(
            **state | {"calibrations": calibrations}
        )
        require_intact(
            isinstance(model, _Estimator)
            and not isinstance(model, Conformal)
            and model._fitted
            and model._schema == schema
            and isinstance(smoother, Posterior | None)
            and type(is_scaled) is bool,
            "the fit",
        )
        width = smoother._schema.features.width if smoother else 1
        require_intact(
            [own.features for own in calibrations] == [width] * schema.n_targets
            and (not smoother or len(smoother._parts) == schema.n_targets),
            "the calibration",
        )
        return result
